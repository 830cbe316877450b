# Finds the CUDA toolkit, if there is one. It sets OPRACK_HAS_CUDA.
option(OPRACK_CUDA "Build CUDA kernels: formulas always, and the others if the toolkit is found" ON)

# A macro, because a language can only be enabled at a directory's own scope.
macro(oprack_find_cuda)
  set(OPRACK_HAS_CUDA OFF)
  if(OPRACK_CUDA AND NOT CMAKE_CROSSCOMPILING)
    if(NOT CMAKE_CUDA_COMPILER)
      find_program(OPRACK_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
      if(OPRACK_NVCC)
        set(CMAKE_CUDA_COMPILER ${OPRACK_NVCC})
      endif()
    endif()
    if(CMAKE_CUDA_COMPILER)
      if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
        # Machine code for Ampere, Ada and Hopper, and PTX for what comes after.
        set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
      endif()
      enable_language(CUDA)
      find_package(CUDAToolkit)
      if(CUDAToolkit_FOUND AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.0)
        set(OPRACK_HAS_CUDA ON)
      else()
        message(STATUS "oprack needs CUDA 12 or newer, so CUDA kernels are left out")
      endif()
    endif()
  endif()
endmacro()

# Readies a library of a pack for .cu sources and for calls of the CUDA runtime.
function(oprack_target_cuda target)
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  set_target_properties(${target} PROPERTIES
    CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
  # CMake learnt nvcc's flag for C++20 only in 3.25.2.
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  endif()
endfunction()
