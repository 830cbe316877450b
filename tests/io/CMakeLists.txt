add_test_program(io_test files_test.cpp text_test.cpp)
add_test_run(io_test cpu OPRACK_TEST_DEVICE=cpu)
add_test_run_on_accelerators(io_test)

# The library does not export the parts that are tested on their own here.
add_test_program(limits_test limits_test.cpp
  "$<FILTER:$<TARGET_OBJECTS:oprack>,INCLUDE,/(host_memory|system_files|mode_labels)[.]>")
target_include_directories(limits_test PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
add_test_run(limits_test cpu OPRACK_TEST_DEVICE=cpu)
