// The refusals that the operator suite accepts from a device. The CPU and CUDA may refuse nothing.
#include <algorithm>

#include "support/harness.hpp"

namespace oprack::test {

bool is_known_limit(std::string_view device_kind, std::string_view message) {
  // One phrase for each row of the table in docs/npu.md.
  constexpr std::string_view npu_limits[] = {"CANN has no matrix product in double precision",
                                             "blas.inverse_ex: no kernel on npu"};
  return device_kind == "npu" && std::ranges::any_of(npu_limits, [&](std::string_view phrase) {
           return message.find(phrase) != std::string_view::npos;
         });
}

}  // namespace oprack::test
