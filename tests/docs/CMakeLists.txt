find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME docs COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_docs.py)
endif()
