cmake_minimum_required(VERSION 3.25)
project(plain VERSION 1.0.0 LANGUAGES C)
if(NOT TARGET oprack::sdk)
  find_package(oprack REQUIRED)
endif()

oprack_add_pack(plain)
oprack_add_library(plain cpu OWN_ENTRY SOURCES plain.c)
