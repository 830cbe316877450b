set(pack_folder ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/core_packs)

add_test_program(core_test
  cache_test.cpp discovery_test.cpp dispatch_test.cpp sdk_helpers_test.cpp settings_test.cpp
  tensor_test.cpp threads_test.cpp ../support/allocations.cpp)
target_include_directories(core_test PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
target_link_libraries(core_test PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
add_test_run(core_test cpu)
configure_file(${PROJECT_SOURCE_DIR}/examples/config.toml ${pack_folder}/config.toml COPYONLY)

# GCC's OpenMP runtime is the one that binds the main thread as it loads.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CROSSCOMPILING)
  add_executable(openmp_host openmp_host.c)
  target_link_libraries(openmp_host PRIVATE oprack::oprack gomp)
  add_dependencies(core_test openmp_host)
  set_property(SOURCE threads_test.cpp PROPERTY COMPILE_DEFINITIONS HAS_OPENMP_HOST)
endif()

add_test_program(device_test device_test.cpp host_thread_test.cpp)
target_link_libraries(device_test PRIVATE Threads::Threads)
add_test_run(device_test cpu)
add_test_run_on_accelerators(device_test)

oprack_add_pack(probe OUTPUT_DIRECTORY ${pack_folder} NO_INSTALL)
oprack_add_library(probe cpu DEVICE cpu SOURCES packs/helpers.cpp packs/probe.cpp)
add_dependencies(core_test probe_pack)

# Builds packs/answer.c, with the given macros, into the folder answer_<case>.
function(add_answer_pack case)
  oprack_add_pack(answer_${case} OUTPUT_DIRECTORY ${pack_folder} NO_INSTALL)
  oprack_add_library(answer_${case} cpu OWN_ENTRY SOURCES packs/answer.c)
  target_compile_definitions(answer_${case}_cpu PRIVATE ${ARGN})
  add_dependencies(core_test answer_${case}_pack)
endfunction()

add_answer_pack(1)
add_answer_pack(2 ANSWER=2 VERSION="1.2.0")
add_answer_pack(10 ANSWER=10 VERSION="1.10.0")
add_answer_pack(future ABI=999 VERSION="9.0.0")
add_answer_pack(longer ANSWER=3 LONGER)
add_answer_pack(shorter ANSWER=4 SHORTER)
add_answer_pack(late_scalar LATE_SCALAR)
add_answer_pack(demanding NEEDS="avx1024")
add_answer_pack(fast_math)
target_link_options(answer_fast_math_cpu PRIVATE -Ofast)

# The helper is found beside the library as built, but not beside its copy in the pack's folder.
add_library(core_test_helper SHARED packs/helper.c)
set_target_properties(core_test_helper PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_answer_pack(orphan NEEDS_HELPER)
target_link_libraries(answer_orphan_cpu PRIVATE core_test_helper)
set_target_properties(answer_orphan_cpu PROPERTIES SKIP_BUILD_RPATH OFF)
