cmake_minimum_required(VERSION 3.25)
project(toy VERSION 1.0.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
endif()

oprack_add_pack(toy SUMMARY "A device that is played by the host")
oprack_add_library(toy driver DEVICE toy SOURCES driver.cpp)
oprack_add_library(toy kernels DEVICE toy SOURCES add.cpp)
