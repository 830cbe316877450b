cmake_minimum_required(VERSION 3.25)
project(oprack_blas VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
  oprack_find_cuda()
endif()

oprack_add_pack(blas
  SUMMARY "Batched matrix products and inverses"
  OPS ops/schemas.cpp
  CPU cpu/gemm_blocked.cpp cpu/gemm_dot.cpp cpu/inverse_blocked.cpp cpu/inverse_lanes.cpp
      cpu/matrix.cpp cpu/tiles.cpp)
foreach(variant IN LISTS OPRACK_CPU_VARIANTS)
  # The kernels are vectorised and unrolled by hand, so -O3 would only make them larger.
  target_compile_options(blas_cpu_${variant} PRIVATE $<$<CONFIG:Release>:-O2>)
  # Reading the headers of these instruction sets takes longer than compiling a kernel.
  if(variant MATCHES "^avx")
    set_target_properties(blas_cpu_${variant} PROPERTIES UNITY_BUILD ON)
  endif()
endforeach()

if(OPRACK_HAS_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(npu)
