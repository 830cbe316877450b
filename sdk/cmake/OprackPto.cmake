# Builds NPU kernels that are written in Huawei's tile instruction set. It sets OPRACK_HAS_PTO.
option(OPRACK_PTO "Build oprack's own NPU kernels if the PTO headers and a compiler are found" ON)
set(OPRACK_PTO_SIMULATOR_COMPILER "" CACHE FILEPATH "Builds PTO kernels for the simulator: clang++-19")

set(OPRACK_HAS_PTO OFF)
if(OPRACK_PTO)
  block()
    set(toolkits $ENV{ASCEND_HOME_PATH} $ENV{ASCEND_TOOLKIT_HOME})
    find_path(OPRACK_PTO_INCLUDE_DIR pto/pto-inst.hpp
      HINTS ${toolkits} PATH_SUFFIXES include NO_DEFAULT_PATH)
    find_program(OPRACK_PTO_CHIP_COMPILER bisheng HINTS ${toolkits} NO_DEFAULT_PATH
      PATH_SUFFIXES bin tools/bisheng_compiler/bin compiler/ccec_compiler/bin)
  endblock()
  if(OPRACK_PTO_INCLUDE_DIR AND (OPRACK_PTO_CHIP_COMPILER OR OPRACK_PTO_SIMULATOR_COMPILER))
    set(OPRACK_HAS_PTO ON)
  endif()
endif()

# oprack_add_pto_binary(<target> <name> vector|cube <source>)
#
# Compiles the source for the chip and for the simulator, whichever has a compiler. The results are
# embedded in the target as `extern const oprack::sdk::pto::Binary <name>`, in the global namespace.
function(oprack_add_pto_binary target name core source)
  cmake_path(ABSOLUTE_PATH source)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(sdk_folders "$<TARGET_PROPERTY:oprack::sdk,INTERFACE_INCLUDE_DIRECTORIES>")
  set(includes -isystem ${OPRACK_PTO_INCLUDE_DIR} "-I$<JOIN:${sdk_folders},$<SEMICOLON>-I>")
  set(binaries)
  if(OPRACK_PTO_CHIP_COMPILER)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/build_for_chip.cmake)
    add_custom_command(OUTPUT ${stem}.chip
      COMMAND ${CMAKE_COMMAND} -DCOMPILER=${OPRACK_PTO_CHIP_COMPILER} -DCORE=${core}
              -DSOURCE=${source} -DOUTPUT=${stem}.chip "-DINCLUDES=${includes}" -P ${script}
      DEPENDS ${source} ${script} DEPFILE ${stem}.chip.d
      COMMENT "Building ${name} for the AI Core" VERBATIM)
    list(APPEND binaries ${stem}.chip)
    set(chip_file ".incbin \"${stem}.chip\"")
  endif()
  if(OPRACK_PTO_SIMULATOR_COMPILER)
    # The chip has no fused multiply-add, and its integers wrap.
    add_custom_command(OUTPUT ${stem}.simulator
      COMMAND ${OPRACK_PTO_SIMULATOR_COMPILER} -std=c++20 -O2 -ffp-contract=off -fwrapv
              -fno-strict-aliasing -fPIC -shared -fvisibility=hidden -Wl,-Bsymbolic
              -Wall -Wextra -Wshadow -Wno-pass-failed
              $<$<BOOL:${OPRACK_WARNINGS_AS_ERRORS}>:-Werror>
              -DNDEBUG -D__CPU_SIM -DPTO_COMM_NOT_SUPPORTED "${includes}"
              -MMD -MF ${stem}.simulator.d ${source} -o ${stem}.simulator
      DEPENDS ${source} DEPFILE ${stem}.simulator.d
      COMMENT "Building ${name} for the PTO simulator" COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND binaries ${stem}.simulator)
    set(simulator_file ".incbin \"${stem}.simulator\"")
  endif()
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pto_binary.cpp.in ${stem}.cpp @ONLY)
  target_sources(${target} PRIVATE ${stem}.cpp ${binaries})
  set_source_files_properties(${stem}.cpp PROPERTIES OBJECT_DEPENDS "${binaries}")
endfunction()

# oprack_add_pto_library(<pack> <source>...)
#
# Adds the library <pack>_pto, which the NPU uses only while the setting npu_own_kernels is on.
function(oprack_add_pto_library pack)
  oprack_add_library(${pack} pto DEVICE npu VARIANT pto NEEDS own_kernels SOURCES ${ARGN})
  # This code only plans and queues work, so more optimisation would only lengthen the build.
  target_compile_options(${pack}_pto PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()
