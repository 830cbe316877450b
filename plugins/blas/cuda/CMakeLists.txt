# Device code is in the .cu files; planning is plain C++.
target_sources(blas_cuda PRIVATE
  elimination.cpp gemm.cpp inverse.cpp matrices.cpp sequence.cpp solvers.cpp
  staging.cpp triangular.cpp vectors.cpp
  gemm_kernels.cu gemm_widened_kernels.cu inverse_blocked_kernels.cu inverse_panel_kernels.cu
  inverse_whole_kernels.cu reduction_kernels.cu solver_kernels.cu triangular_kernels.cu
  update_kernels.cu)
oprack_target_cuda(blas_cuda)

# Only cuBLAS's headers are used here: the library is opened at run time.
find_path(OPRACK_CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(OPRACK_CUBLAS_INCLUDE_DIR)
  target_sources(blas_cuda PRIVATE cublas.cpp gemm_cublas.cpp gemm_split.cpp gemm_split_kernels.cu)
  target_include_directories(blas_cuda SYSTEM PRIVATE ${OPRACK_CUBLAS_INCLUDE_DIR})
  target_link_libraries(blas_cuda PRIVATE ${CMAKE_DL_LIBS})
else()
  message(STATUS "cublasLt.h was not found, so blas.gemm on CUDA uses only its own kernels")
endif()
