find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()

add_test(NAME docs COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check_docs.py)
if(TARGET oprack_runner AND TARGET signal_pack AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME docs.reference COMMAND ${Python3_EXECUTABLE}
    ${PROJECT_SOURCE_DIR}/scripts/reference.py --check --runner $<TARGET_FILE:oprack_runner>)
endif()
