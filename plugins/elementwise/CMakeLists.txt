cmake_minimum_required(VERSION 3.25)
project(oprack_elementwise VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
  oprack_find_cuda()
endif()

file(GLOB reduce_schema CONFIGURE_DEPENDS ops/reduce*.cpp)
file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
oprack_add_pack(elementwise
  SUMMARY "Arithmetic, comparisons, casts and permutations, element by element"
  OPS ops/schemas.cpp ops/steps.cpp ${reduce_schema}
  CPU ${cpu_sources}
  FORMULAS ops/arithmetic.cpp ops/comparisons.cpp ops/functions.hpp
  PROGRAMS ops/conversions.cpp ops/programs.cpp ops/steps.cpp)

if(OPRACK_HAS_CUDA AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
  add_subdirectory(cuda)
endif()
add_subdirectory(npu)
