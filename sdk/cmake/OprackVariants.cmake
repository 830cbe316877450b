# The instruction sets for which CPU kernels are built, with each one's flags and needs.
include_guard(GLOBAL)

function(_oprack_define_variant name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "FLAGS;NEEDS")
  set_property(GLOBAL APPEND PROPERTY OPRACK_KNOWN_VARIANTS ${name})
  set_property(GLOBAL PROPERTY OPRACK_VARIANT_${name}_FLAGS "${ARG_FLAGS}")
  set_property(GLOBAL PROPERTY OPRACK_VARIANT_${name}_NEEDS "${ARG_NEEDS}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  _oprack_define_variant(neon NEEDS neon)
else()
  _oprack_define_variant(baseline)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(_oprack_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -DHWY_DISABLE_PCLMUL_AES)
  _oprack_define_variant(avx2 FLAGS ${_oprack_avx2} NEEDS avx2 fma f16c bmi2)
  _oprack_define_variant(avx512
    FLAGS ${_oprack_avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw
    NEEDS avx2 fma f16c bmi2 avx512f avx512vl avx512dq avx512bw)
endif()

get_property(_oprack_variants GLOBAL PROPERTY OPRACK_KNOWN_VARIANTS)
set(OPRACK_CPU_VARIANTS "${_oprack_variants}" CACHE STRING
  "Instruction sets to build CPU kernels for, or native for the best that this machine runs")
if(OPRACK_CPU_VARIANTS STREQUAL native)
  # The first variant runs on every processor of the family, and each later one needs more.
  list(GET _oprack_variants 0 _oprack_best)
  file(STRINGS /proc/cpuinfo _oprack_features REGEX "^flags" LIMIT_COUNT 1)
  string(REPLACE " " ";" _oprack_features "${_oprack_features}")
  foreach(_oprack_variant IN LISTS _oprack_variants)
    get_property(_oprack_missing GLOBAL PROPERTY OPRACK_VARIANT_${_oprack_variant}_NEEDS)
    list(REMOVE_ITEM _oprack_missing "" ${_oprack_features})
    if(NOT _oprack_missing)
      set(_oprack_best ${_oprack_variant})
    endif()
  endforeach()
  set_property(CACHE OPRACK_CPU_VARIANTS PROPERTY VALUE ${_oprack_best})
endif()
foreach(_oprack_variant IN LISTS OPRACK_CPU_VARIANTS)
  if(NOT _oprack_variant IN_LIST _oprack_variants)
    message(FATAL_ERROR
      "OPRACK_CPU_VARIANTS names ${_oprack_variant}; this processor family has: ${_oprack_variants}")
  endif()
endforeach()

# Compiles a target as that variant's kernels are compiled.
function(oprack_target_cpu_variant target variant)
  get_property(flags GLOBAL PROPERTY OPRACK_VARIANT_${variant}_FLAGS)
  target_compile_options(${target} PRIVATE ${flags} -ffp-contract=off -fno-math-errno)
endfunction()
