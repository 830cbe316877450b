// One plan of one kernel, launched on guarded operands.
#pragma once

#include "call/call.hpp"
#include "check/guarded.hpp"
#include "check/jobs.hpp"

namespace oprack::runner {

// The bytes with which memory is filled before a launch. The first is NaN in every float dtype, so
// a stray read shows even where it is multiplied by 0.
inline constexpr char fillers[] = {'\xff', '\x5a'};

// A kernel, by its full name, and where it runs.
struct Candidate {
  const Runtime& runtime;
  Device device;
  std::string kernel;
};

struct Layouts {
  const char* description = "row-major";
  Arrangement first_input = Arrangement::packed;
  Arrangement other_inputs = Arrangement::packed;
  Arrangement outputs = Arrangement::packed;
};

class Trial {
 public:
  // Throws if the operator or the kernel refuses the call.
  Trial(const Candidate& candidate, const Call& call, const Layouts& layouts = {});

  // Fills the outputs and all guard bytes with `filler`, launches, and returns the outputs. Reports
  // any write to other memory, and any change to the floating-point mode. With `in_place`, the
  // first output overwrites that input, which the core may refuse.
  std::vector<Tensor> launch(Reporter& reporter, char filler, std::optional<int> in_place = {});

 private:
  Plan plan(const std::vector<Descriptor>& outputs) const;

  const Candidate& candidate_;
  const Call& call_;
  std::map<int, Guarded> inputs_;
  std::vector<Guarded> outputs_;
  std::optional<Plan> plan_;
};

}  // namespace oprack::runner
