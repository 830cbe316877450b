add_library(oprack_sdk INTERFACE)
add_library(oprack::sdk ALIAS oprack_sdk)
# A project in C alone has no C++ compiler, and CMake would refuse to ask it for C++20.
target_compile_features(oprack_sdk INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
# The installed Highway comes first, in case the prefix holds another version too.
target_include_directories(oprack_sdk INTERFACE
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/oprack/third_party>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
get_target_property(highway oprack_headers_highway INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(oprack_sdk SYSTEM INTERFACE $<BUILD_INTERFACE:${highway}>)

add_subdirectory(tools)
