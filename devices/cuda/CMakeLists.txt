cmake_minimum_required(VERSION 3.25)
project(oprack_cuda VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
  oprack_find_cuda()
endif()

oprack_add_pack(cuda SUMMARY "The driver for NVIDIA GPUs")
if(NOT OPRACK_HAS_CUDA)
  oprack_add_library(cuda driver DEVICE cuda SOURCES no_toolkit.cpp)
  return()
endif()

oprack_add_library(cuda driver DEVICE cuda SOURCES api.cpp device.cpp driver.cpp libraries.cpp)
# Only the toolkit's headers are used: NVIDIA's libraries are opened at run time.
target_include_directories(cuda_options SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_options INTERFACE ${CMAKE_DL_LIBS})
