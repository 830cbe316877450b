// The kinds of attribute that the pack's schemas have.
#pragma once

#include "oprack/sdk/schema.hpp"

namespace oprack::blas {

inline sdk::Attribute scalar(const char* name, const char* help, const char* default_value) {
  return {.name = name,
          .help = help,
          .kind = OPRACK_KIND_COMPLEX,
          .default_value = default_value,
          .at_launch = true,
          .like_output = true};
}

inline sdk::Attribute choice(const char* name, const char* help, const char* default_value,
                             const char* choices) {
  return {name, help, OPRACK_KIND_ENUM, default_value, choices};
}

}  // namespace oprack::blas
