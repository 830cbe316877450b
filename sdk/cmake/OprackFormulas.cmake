# Gives a library the source of its pack's formulas, for a driver to compile at run time.
include_guard(GLOBAL)

function(_oprack_embed_formulas target)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${target}_formulas)
  set(includes "#include \"oprack/sdk/formula/function.hpp\"\n")
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    string(APPEND includes "#include \"${source}\"\n")
  endforeach()
  file(GENERATE OUTPUT ${stem}.all CONTENT "${includes}")

  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed_source.cmake)
  add_custom_command(
    OUTPUT ${stem}.cpp
    BYPRODUCTS ${stem}.txt
    COMMAND ${CMAKE_CXX_COMPILER} -x c++ -std=c++20 -E -P -undef -nostdinc -DOPRACK_DEVICE_SOURCE
            "-I$<JOIN:${folders},;-I>" "-D$<JOIN:${definitions},;-D>"
            -MD -MF ${stem}.d -MQ ${stem}.cpp ${stem}.all -o ${stem}.txt
    COMMAND ${CMAKE_COMMAND} -DINPUT=${stem}.txt -DOUTPUT=${stem}.cpp -P ${script}
    DEPENDS ${stem}.all ${script}
    DEPFILE ${stem}.d
    COMMENT "Embedding the formulas of ${target}"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE ${stem}.cpp)
  target_compile_definitions(${target} PRIVATE OPRACK_ROLE_SOURCE)
endfunction()
