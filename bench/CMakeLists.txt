set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(bench_small_calls small_calls.cpp)
target_link_libraries(bench_small_calls PRIVATE oprack::oprack ${CMAKE_DL_LIBS})
target_compile_options(bench_small_calls PRIVATE -O2)

find_package(Threads REQUIRED)
add_executable(bench_limits limits.cpp)
target_link_libraries(bench_limits PRIVATE Threads::Threads)
target_compile_options(bench_limits PRIVATE -O2 -ffp-contract=fast)
