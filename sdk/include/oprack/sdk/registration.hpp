// How a library's parts reach its descriptor.
//
// The linker gathers one pointer for each part into a section. No static initialiser runs, so a
// library built for AVX-512 can still describe itself on a processor without it.
#pragma once

#include "oprack/abi/library.h"

namespace oprack::sdk::detail {

using SchemaGetter = const oprack_schema* (*)();

struct Lifecycle {
  decltype(oprack_library::init) init;
  decltype(oprack_library::shutdown) shutdown;
};

}  // namespace oprack::sdk::detail

#define OPRACK_DETAIL_JOIN_TOKENS(a, b) a##b
#define OPRACK_DETAIL_JOIN(a, b) OPRACK_DETAIL_JOIN_TOKENS(a, b)
#define OPRACK_DETAIL_UNIQUE(prefix) OPRACK_DETAIL_JOIN(prefix, __COUNTER__)

#define OPRACK_DETAIL_REGISTER(section_name, Type, ...)                        \
  [[gnu::used, gnu::retain, gnu::section(section_name)]] constinit static Type \
  OPRACK_DETAIL_UNIQUE(oprack_registered_) = __VA_ARGS__

// Each takes the address of a constant. OPRACK_OPERATOR and OPRACK_KERNEL are built on the first
// two.
#define OPRACK_REGISTER_SCHEMA(...) \
  OPRACK_DETAIL_REGISTER("oprack_schemas", ::oprack::sdk::detail::SchemaGetter, __VA_ARGS__)
#define OPRACK_REGISTER_KERNEL(...) \
  OPRACK_DETAIL_REGISTER("oprack_kernels", const oprack_kernel*, __VA_ARGS__)
#define OPRACK_REGISTER_DRIVER(...) \
  OPRACK_DETAIL_REGISTER("oprack_drivers", const oprack_driver*, __VA_ARGS__)
