cmake_minimum_required(VERSION 3.25)
project(mypack VERSION 0.1.0 LANGUAGES CXX)
find_package(oprack REQUIRED)

oprack_add_pack(mypack SUMMARY "The operators of mypack" FORMULAS softsign.cpp)

enable_testing()
set(pack ${CMAKE_BINARY_DIR}/packs/mypack)
add_test(NAME check COMMAND oprack::runner check ${pack})
add_test(NAME check_on_emulator
  COMMAND oprack::runner check ${pack} --device npu --set npu_emulator=1)
add_test(NAME values COMMAND oprack::runner run mypack.softsign x=-3,0,1 --pack-path ${pack})
set_tests_properties(values PROPERTIES PASS_REGULAR_EXPRESSION "-0[.]75, +0, +0[.]5]")
