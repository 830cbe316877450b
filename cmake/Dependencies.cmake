# Third-party headers. All are used header-only, so that an install tree needs none of their shared
# libraries and cannot clash with a host's own copies.

# Makes the interface target oprack_headers_<name>.
function(oprack_find_headers name header package)
  find_path(OPRACK_${name}_INCLUDE_DIR ${header} NO_CMAKE_FIND_ROOT_PATH
    PATHS /usr/local/include /usr/include)
  set(folder ${OPRACK_${name}_INCLUDE_DIR})
  if(NOT folder)
    set(missing_headers ${missing_headers} ${header} PARENT_SCOPE)
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
    return()
  endif()
  if(CMAKE_CROSSCOMPILING)
    # The build machine's include folder also holds its C library, which the target must not see.
    string(REGEX MATCH "^[^/]+" top ${header})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/third_party)
    file(CREATE_LINK ${folder}/${top} ${PROJECT_BINARY_DIR}/third_party/${top} SYMBOLIC)
    set(folder ${PROJECT_BINARY_DIR}/third_party)
  endif()
  add_library(oprack_headers_${name} INTERFACE)
  target_include_directories(oprack_headers_${name} SYSTEM INTERFACE ${folder})
endfunction()

oprack_find_headers(boost boost/dll/shared_library.hpp libboost-dev)
oprack_find_headers(fmt fmt/format.h libfmt-dev)
oprack_find_headers(highway hwy/highway.h libhwy-dev)
oprack_find_headers(json nlohmann/json.hpp nlohmann-json3-dev)
oprack_find_headers(spdlog spdlog/logger.h libspdlog-dev)
oprack_find_headers(toml toml++/toml.h libtomlplusplus-dev)
if(OPRACK_BUILD_TESTS)
  oprack_find_headers(doctest doctest/doctest.h doctest-dev)
endif()
if(missing_headers)
  if(OPRACK_BUILD_RUNNER AND libboost-dev IN_LIST missing_packages)
    list(APPEND missing_packages libboost-program-options-dev)
  endif()
  list(JOIN missing_headers ", " headers)
  list(JOIN missing_packages " " packages)
  message(FATAL_ERROR "These headers were not found: ${headers}. On Debian or Ubuntu:\n"
    "  sudo apt-get install ${packages}\n")
endif()

target_compile_definitions(oprack_headers_boost INTERFACE BOOST_DLL_USE_STD_FS)
target_compile_definitions(oprack_headers_spdlog INTERFACE FMT_HEADER_ONLY)
target_link_libraries(oprack_headers_spdlog INTERFACE oprack_headers_fmt)

find_package(Threads REQUIRED)
