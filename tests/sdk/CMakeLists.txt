# Only kernels.cpp depends on the instruction set, so the checks are compiled once.
add_library(sdk_checks OBJECT accuracy_test.cpp complex_test.cpp exact_test.cpp)
target_link_libraries(sdk_checks PUBLIC test_support)
target_compile_options(sdk_checks PRIVATE -O1)

foreach(variant IN LISTS OPRACK_CPU_VARIANTS)
  add_test_program(sdk_${variant}_test kernels.cpp)
  target_link_libraries(sdk_${variant}_test PRIVATE sdk_checks)
  oprack_target_cpu_variant(sdk_${variant}_test ${variant})
  add_test_run(sdk_${variant}_test ${variant} OPRACK_CPU_VARIANT=${variant})
endforeach()
