option(OPRACK_LIBFUZZER "Link the fuzz targets with libFuzzer, as the fuzz preset does" OFF)
mark_as_advanced(OPRACK_LIBFUZZER)

# The core's objects stand in for its library, which does not export the parsers.
add_library(fuzz_targets OBJECT fuzzer.cpp targets.cpp)
target_include_directories(fuzz_targets PUBLIC $<TARGET_PROPERTY:oprack,INCLUDE_DIRECTORIES>)
target_link_libraries(fuzz_targets INTERFACE
  "$<FILTER:$<TARGET_OBJECTS:oprack>,EXCLUDE,cmake_pch>" Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(fuzz_targets PRIVATE
  PROBE_PACK="$<TARGET_PROPERTY:probe_pack,OPRACK_FOLDER>")
target_compile_options(fuzz_targets PRIVATE -O1)

if(OPRACK_LIBFUZZER)
  add_executable(fuzz_parsers)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
else()
  add_executable(fuzz_parsers replay.cpp)
  add_test(NAME fuzz_replay COMMAND fuzz_parsers ${CMAKE_CURRENT_SOURCE_DIR}/inputs)
endif()
target_link_libraries(fuzz_parsers PRIVATE fuzz_targets)
add_dependencies(fuzz_parsers oprack probe_pack)
