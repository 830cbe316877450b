cmake_minimum_required(VERSION 3.25)
project(oprack_math VERSION 0.1.0 LANGUAGES CXX)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
endif()

oprack_add_pack(math ABI 2
  SUMMARY "Elementary functions, powers, rounding, and tests for infinity and NaN"
  OPS ops/composites.cpp ops/derivatives.cpp
  FORMULAS ops/classify.cpp ops/functions.cpp ops/powers.cpp)

add_subdirectory(npu)
