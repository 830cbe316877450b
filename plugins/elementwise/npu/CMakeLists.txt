file(GLOB sources CONFIGURE_DEPENDS *.cpp)
oprack_add_library(elementwise npu DEVICE npu SOURCES ${sources})
# This code only queues work, so more optimisation would only lengthen the build.
target_compile_options(elementwise_npu PRIVATE $<$<CONFIG:Release>:-O1>)

if(OPRACK_HAS_PTO)
  oprack_add_pto_library(elementwise pto/programs.cpp)
endif()
