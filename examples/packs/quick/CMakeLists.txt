cmake_minimum_required(VERSION 3.25)
project(quick VERSION 1.0.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
endif()

oprack_add_pack(quick SUMMARY "blas.gemm for batches of tiny matrices" ABI 2 CPU tiny_gemm.cpp)
