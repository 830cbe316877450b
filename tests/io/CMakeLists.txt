add_test_program(io_test files_test.cpp text_test.cpp)
add_test_run(io_test cpu OPRACK_TEST_DEVICE=cpu)
add_test_run_on_accelerators(io_test)
