add_executable(bench_small_calls small_calls.cpp)
target_link_libraries(bench_small_calls PRIVATE oprack::oprack ${CMAKE_DL_LIBS})
target_compile_options(bench_small_calls PRIVATE -O2)
set_target_properties(bench_small_calls PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
