# The test programs have no sanitizer's runtime, so they cannot load a library that needs one.
if(NOT TARGET blas_pack OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_library(fortran_blas MODULE fortran_blas.cpp)
target_link_libraries(fortran_blas PRIVATE oprack::oprack oprack::sdk)
target_compile_options(fortran_blas PRIVATE -O0)
set_target_properties(fortran_blas PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_test(NAME blas_abi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:fortran_blas>
  /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas)
set_tests_properties(blas_abi PROPERTIES SKIP_RETURN_CODE 77 LABELS cpu TIMEOUT 1800)
