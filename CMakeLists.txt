cmake_minimum_required(VERSION 3.25)
project(oprack VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "An operator runtime for CPUs, NVIDIA GPUs and Ascend NPUs")

option(OPRACK_BUILD_RUNNER "Build the oprack command" ON)
option(OPRACK_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(OPRACK_WARNINGS_AS_ERRORS "Make compiler warnings errors" OFF)

find_program(OPRACK_CCACHE ccache)
if(OPRACK_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  foreach(language IN ITEMS C CXX CUDA)
    set(CMAKE_${language}_COMPILER_LAUNCHER ${OPRACK_CCACHE})
  endforeach()
endif()

include(cmake/Dependencies.cmake)
include(sdk/cmake/OprackPack.cmake)
oprack_find_cuda()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wpedantic>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # These fire wrongly inside std::copy, on vectors that GCC knows to hold one element.
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-array-bounds;-Wno-stringop-overflow;-Wno-stringop-overread>")
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR ${OPRACK_WARNINGS_AS_ERRORS})

# The build tree is laid out as an install tree is, and can be moved in the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(OPRACK_PACK_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/oprack/packs)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(devices/cuda)
add_subdirectory(devices/ascend)
add_subdirectory(plugins/blas)
add_subdirectory(plugins/elementwise)
add_subdirectory(plugins/math)
if(OPRACK_BUILD_RUNNER)
  add_subdirectory(runner)
endif()
include(cmake/Install.cmake)
if(OPRACK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
