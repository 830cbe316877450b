// The checks that only a launch can make: pointers, alignment, overlap and scalars.
// They are worked out when a plan is made, so that a launch spends a few comparisons on them.
#pragma once

#include "dispatch/binding.hpp"
#include "oprack/abi/kernel.h"

namespace oprack::core {

class LaunchChecks {
 public:
  // `binding` outlives this. `kernel` is null if the outputs are empty.
  LaunchChecks(const Binding& binding, const oprack_kernel* kernel);

  // One pointer for each of the schema's operands.
  void check_pointers(const void* const* inputs, void* const* outputs) const;
  void check_scalars(const oprack_scalar* scalars) const;
  // The operation's values and defaults, checked. Throws if one has neither.
  const oprack_scalar* planned_scalars() const {
    if (missing_scalar_) [[unlikely]]
      sdk::invalid_argument("the attribute ", missing_scalar_, " is missing");
    return scalars_.data();
  }
  // The same, with 0 for one that has neither.
  std::span<const oprack_scalar> scalars_or_zero() const { return scalars_; }

 private:
  // An operand that has elements.
  struct Operand {
    const char* name;
    const Layout* layout;
    int index;
    ByteRange range;
    uintptr_t alignment_mask;
    uint32_t may_be_outputs = 0;  // of an input: a bit for each output that may be it
  };

  enum class Demand { real, whole, zero, as_default };
  struct ScalarCheck {
    int index;
    Demand demand;
    std::string message;
  };

  void add_scalar_checks(const AttributeRule& rule, const oprack_kernel* kernel);
  void check_absent_inputs();
  [[noreturn]] static void refuse_pointer(const Operand& operand, const void* pointer);
  static void check_apart(const Operand& output, const void* output_data, const Operand& other,
                          const void* other_data);

  const Binding& binding_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  std::vector<oprack_scalar> scalars_;
  std::vector<ScalarCheck> scalar_checks_;
  const char* missing_scalar_ = nullptr;
};

}  // namespace oprack::core
