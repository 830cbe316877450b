cmake_minimum_required(VERSION 3.25)
project(oprack_signal VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
  oprack_find_cuda()
endif()

option(OPRACK_BUILD_SIGNAL "Build the signal pack" ON)
if(NOT OPRACK_BUILD_SIGNAL)
  return()
endif()

# FFTW and cuFFT are opened at run time, so nothing here links them.
oprack_add_pack(signal ABI 2
  SUMMARY "Fourier transforms, convolution and windows"
  OPS ops/schemas.cpp
  CPU cpu/complex_fft.cpp cpu/convolve.cpp cpu/copy.cpp cpu/fftw.cpp cpu/lane_fft.cpp cpu/pass.cpp
    cpu/row_fft.cpp cpu/stages.cpp)

# The kernels that only plan and order steps are compiled once, for every device's library.
add_library(signal_common OBJECT common/copy.cpp common/fft_convolution.cpp common/kernels.cpp)
target_link_libraries(signal_common PRIVATE oprack::sdk signal_options PUBLIC ${CMAKE_DL_LIBS})
target_compile_options(signal_common PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique> $<$<CONFIG:Release,>:-O2>)
set_target_properties(signal_common PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

foreach(variant IN LISTS OPRACK_CPU_VARIANTS)
  target_link_libraries(signal_cpu_${variant} PRIVATE signal_common)
  # These kernels are no formulas, so their products may fuse with sums.
  target_compile_options(signal_cpu_${variant} PRIVATE -ffp-contract=fast)
endforeach()

if(OPRACK_HAS_CUDA)
  find_path(OPRACK_CUFFT_INCLUDE_DIR cufftXt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(OPRACK_CUFFT_INCLUDE_DIR)
    oprack_add_library(signal cuda DEVICE cuda NEEDS sm_80
      SOURCES cuda/cufft.cpp cuda/functions.cu cuda/kernels.cpp)
    oprack_target_cuda(signal_cuda)
    target_include_directories(signal_cuda SYSTEM PRIVATE ${OPRACK_CUFFT_INCLUDE_DIR})
    target_link_libraries(signal_cuda PRIVATE signal_common)
  else()
    message(STATUS "cufftXt.h was not found, so the signal pack has no CUDA kernels")
  endif()
endif()

add_subdirectory(npu)
