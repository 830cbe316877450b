file(GLOB graphs CONFIGURE_DEPENDS pack/*.toml)
oprack_add_pack(made FORMULAS pack/formulas.cpp OPS pack/composites.cpp
  CPU pack/kernels.cpp GRAPHS ${graphs}
  OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/compose_packs NO_INSTALL)

add_test_program(compose_test composite_test.cpp extents_test.cpp gradient_test.cpp
  ../support/allocations.cpp)
target_compile_definitions(compose_test PRIVATE
  EXAMPLE_PACKS="${PROJECT_BINARY_DIR}/examples/example_packs")
add_dependencies(compose_test made_pack mimo_pack stats_pack)
add_test_run(compose_test cpu)
add_test_run_on_accelerators(compose_test)
