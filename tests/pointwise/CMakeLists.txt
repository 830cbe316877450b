# The engine's symbols are hidden in the core, so its test compiles them again.
file(GLOB engine CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/src/device/cpu/pointwise/*.cpp)
add_test_program(pointwise_engine_test engine_test.cpp ${engine})
target_include_directories(pointwise_engine_test PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
add_test_run(pointwise_engine_test cpu)

oprack_add_pack(mypack FORMULAS ${PROJECT_SOURCE_DIR}/sdk/template/softsign.cpp mypack/features.cpp
  OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/formula_packs NO_INSTALL)
add_test_program(formula_test formula_test.cpp)
add_dependencies(formula_test mypack_pack)
foreach(variant IN LISTS OPRACK_CPU_VARIANTS)
  add_test_run(formula_test ${variant} OPRACK_CPU_VARIANT=${variant})
endforeach()
add_test_run(formula_test cuda OPRACK_TEST_DEVICE=cuda)
