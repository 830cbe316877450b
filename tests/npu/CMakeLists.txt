add_library(npu_example_binary MODULE example/emulated_binary.c)
target_link_libraries(npu_example_binary PRIVATE oprack::sdk)
set_target_properties(npu_example_binary PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

oprack_add_pack(npu_example NO_INSTALL OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/npu_packs
  OPS example/schemas.cpp NPU example/kernels.cpp)
add_dependencies(npu_example_npu npu_example_binary)
set_source_files_properties(example/kernels.cpp PROPERTIES
  COMPILE_OPTIONS -O1
  COMPILE_DEFINITIONS BINARY_FILE="$<TARGET_FILE:npu_example_binary>"
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/example/emulated_binary.c)

add_test_program(npu_test capture_test.cpp driver_test.cpp emulator_test.cpp kernels_test.cpp)
# A program of its own, because it is skipped on a machine that has CANN.
add_test_program(npu_toolkit_test toolkit_test.cpp)
foreach(program IN ITEMS npu_test npu_toolkit_test)
  target_link_libraries(${program} PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(${program} PRIVATE
    EMULATOR_FILE="$<TARGET_FILE:oprack_npu_emulator>"
    BINARY_FILE="$<TARGET_FILE:npu_example_binary>"
    EXAMPLE_PACKS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/npu_packs")
  add_dependencies(${program} ascend_pack npu_example_pack)
  add_test_run(${program} npu OPRACK_TEST_DEVICE=npu OPRACK_NPU_EMULATOR=1 OPRACK_TEST_NO_SKIP=1)
  set_tests_properties(${program}.npu PROPERTIES FAIL_REGULAR_EXPRESSION "NPU emulator: ")
endforeach()

oprack_add_pack(npu_formulas NO_INSTALL FORMULAS formulas/formulas.cpp
  OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/npu_formula_packs)
# A program of its own, because tests/pto runs it again with oprack's own kernels on.
add_test_program(npu_steps_test formulas_test.cpp gradients_test.cpp)
target_link_libraries(npu_steps_test PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(npu_steps_test PRIVATE
  EMULATOR_FILE="$<TARGET_FILE:oprack_npu_emulator>")
add_dependencies(npu_steps_test ascend_pack npu_formulas_pack)
add_test_run(npu_steps_test npu OPRACK_TEST_DEVICE=npu OPRACK_NPU_EMULATOR=1 OPRACK_TEST_NO_SKIP=1
  OPRACK_PACK_PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/npu_formula_packs)
set_tests_properties(npu_steps_test.npu PROPERTIES FAIL_REGULAR_EXPRESSION "NPU emulator: ")
