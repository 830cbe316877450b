set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(c_host c_host.c)
add_executable(cpp_host cpp_host.cpp)
foreach(host IN ITEMS c_host cpp_host)
  target_link_libraries(${host} PRIVATE oprack::oprack)
  add_test(NAME ${host}.cpu COMMAND ${host})
  add_test(NAME ${host}.npu COMMAND ${host} npu)
  set_tests_properties(${host}.npu PROPERTIES ENVIRONMENT OPRACK_NPU_EMULATOR=1 LABELS npu)
  add_test(NAME ${host}.cuda COMMAND ${host} cuda)
  set_tests_properties(${host}.cuda PROPERTIES SKIP_REGULAR_EXPRESSION "there is no device" LABELS cuda)
endforeach()

add_subdirectory(packs)
