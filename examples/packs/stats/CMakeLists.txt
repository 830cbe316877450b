cmake_minimum_required(VERSION 3.25)
project(stats VERSION 1.0.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
endif()

oprack_add_pack(stats SUMMARY "Order statistics" ABI 2 OPS schema.cpp CPU top_k.cpp)
