# Device code is in the .cu files; planning is plain C++.
oprack_add_library(blas cuda DEVICE cuda NEEDS sm_80 SOURCES
  device_function.cpp gemm.cpp gemm_kernels.cu inverse.cpp
  inverse_blocked_kernels.cu inverse_panel_kernels.cu inverse_whole_kernels.cu matrices.cpp)
target_link_libraries(blas_cuda PRIVATE CUDA::cudart_static)
set_target_properties(blas_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
# CMake learnt nvcc's flag for C++20 only in 3.25.2.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  target_compile_options(blas_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()

# Only cuBLAS's headers are used here: the library is opened at run time.
find_path(OPRACK_CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(OPRACK_CUBLAS_INCLUDE_DIR)
  target_sources(blas_cuda PRIVATE cublas.cpp gemm_cublas.cpp gemm_split.cpp gemm_split_kernels.cu)
  target_include_directories(blas_cuda SYSTEM PRIVATE ${OPRACK_CUBLAS_INCLUDE_DIR})
  target_link_libraries(blas_cuda PRIVATE ${CMAKE_DL_LIBS})
else()
  message(STATUS "cublasLt.h was not found, so blas.gemm on CUDA uses only its own kernels")
endif()
