cmake_minimum_required(VERSION 3.25)
project(oprack_elementwise VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
endif()

oprack_add_pack(elementwise
  SUMMARY "Arithmetic, casts and permutations, element by element"
  OPS ops/schemas.cpp ops/steps.cpp
  FORMULAS ops/arithmetic.cpp ops/functions.hpp
  PROGRAMS ops/conversions.cpp ops/programs.cpp ops/steps.cpp)

add_subdirectory(npu)
