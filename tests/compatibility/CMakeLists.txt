# v1/ is what version 1 gave its users, and what they may have made with it. It is never edited: if
# a test here fails, mend the change that broke it. A later version gets a folder of its own.
set(frozen ${CMAKE_CURRENT_SOURCE_DIR}/v1)
set(packs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/frozen_packs)

add_test(NAME compatibility.unedited COMMAND sha256sum --check --quiet --strict v1.sha256
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME compatibility.exports
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.sh $<TARGET_FILE:oprack>)

# A newer compiler's warnings could not be mended in these.
function(use_frozen_headers target)
  target_include_directories(${target} PRIVATE ${frozen}/include)
  target_compile_options(${target} PRIVATE -O1 -Wno-unused-parameter)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
endfunction()

add_executable(current_interface interface.c)
target_link_libraries(current_interface PRIVATE oprack::oprack)
add_executable(frozen_interface interface.c)
use_frozen_headers(frozen_interface)
foreach(headers IN ITEMS current frozen)
  add_test(NAME compatibility.${headers}_headers COMMAND ${headers}_interface)
endforeach()

# The pack is built with none of today's SDK, its CMake functions and manifest writer included.
foreach(part IN ITEMS cpu mock)
  add_library(frozen_${part} MODULE v1/pack_${part}.c)
  use_frozen_headers(frozen_${part})
  set_target_properties(frozen_${part} PROPERTIES C_VISIBILITY_PRESET hidden
    OUTPUT_NAME frozen_${part}-0123456789abcdef LIBRARY_OUTPUT_DIRECTORY ${packs}/frozen)
endforeach()
add_custom_command(OUTPUT ${packs}/frozen/pack.toml
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${packs}/frozen -Dmachine=${CMAKE_SYSTEM_PROCESSOR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/fill_manifest.cmake
  DEPENDS frozen_cpu frozen_mock fill_manifest.cmake v1/pack.toml.in VERBATIM)
add_custom_target(frozen_pack ALL DEPENDS ${packs}/frozen/pack.toml)

add_executable(frozen_host v1/host.c)
use_frozen_headers(frozen_host)
target_link_libraries(frozen_host PRIVATE $<LINK_ONLY:oprack::oprack>)
add_dependencies(frozen_host frozen_pack)
add_test(NAME compatibility.host COMMAND frozen_host ${packs})

add_test_program(samples_test samples_test.cpp)
target_compile_definitions(samples_test PRIVATE FROZEN_FOLDER="${frozen}" FROZEN_PACKS="${packs}"
  HAS_SIGNAL=$<TARGET_EXISTS:signal_pack>)
add_dependencies(samples_test frozen_pack)
add_test_run(samples_test cpu)
