set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG QUIET COMPONENTS program_options)
if(NOT TARGET Boost::program_options)
  message(FATAL_ERROR "Boost.Program_options was not found. On Debian or Ubuntu, install "
    "libboost-program-options-dev; or leave the runner out with -DOPRACK_BUILD_RUNNER=OFF.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(oprack_runner ${sources})
target_include_directories(oprack_runner PRIVATE .)
target_link_libraries(oprack_runner PRIVATE
  oprack::oprack Boost::program_options oprack_headers_json)
# The heavy work is in the packs, so compile time matters more than speed.
target_compile_options(oprack_runner PRIVATE -O1)
set_target_properties(oprack_runner PROPERTIES
  OUTPUT_NAME oprack INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
