cmake_minimum_required(VERSION 3.25)
project(oprack_signal VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
  oprack_find_cuda()
endif()

oprack_add_pack(signal
  SUMMARY "Fourier transforms, convolution and windows"
  OPS ops/schemas.cpp)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/npu/CMakeLists.txt)
  add_subdirectory(npu)
endif()
