add_executable(oprack_manifest write_manifest.cpp)
add_executable(oprack::manifest ALIAS oprack_manifest)
target_link_libraries(oprack_manifest PRIVATE oprack::sdk oprack_internal ${CMAKE_DL_LIBS})
set_target_properties(oprack_manifest PROPERTIES OUTPUT_NAME oprack-manifest)
