find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()

# Appends a line "FOLDER|TARGET|USED" for each target or include folder that a target uses.
function(list_uses file folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    foreach(property IN ITEMS LINK_LIBRARIES INCLUDE_DIRECTORIES SOURCES)
      get_property(own TARGET ${target} PROPERTY ${property})
      get_property(passed_on TARGET ${target} PROPERTY INTERFACE_${property})
      string(REGEX REPLACE "[$]<[A-Z_]+:|>" ";" items "${own};${passed_on}")
      foreach(used IN LISTS items)
        if(TARGET "${used}")
          get_target_property(used ${used} SOURCE_DIR)
        endif()
        file(APPEND ${file} "${folder}|${target}|${used}\n")
      endforeach()
    endforeach()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    list_uses(${file} ${inner})
  endforeach()
endfunction()

# At the end of the configuration, when every target exists.
set(uses ${CMAKE_CURRENT_BINARY_DIR}/uses.txt)
file(WRITE ${uses} "")
cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]]
  CALL list_uses [[${uses}]] [[${PROJECT_SOURCE_DIR}]])")

add_test(NAME layout COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check_layout.py)
set_tests_properties(layout PROPERTIES ENVIRONMENT OPRACK_USES=${uses})
add_test(NAME python_imports
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check_python_imports.py)
