// Judges an operator's results by the same call on the CPU in double precision.
#pragma once

#include "call/call.hpp"
#include "judge/comparison.hpp"

namespace oprack::runner {

class Reference {
 public:
  // Runs the call. If the CPU does not offer it in double precision, it runs as it is.
  Reference(const Runtime& runtime, const Call& call);

  bool is_double_precision() const { return is_double_precision_; }

  // Allows what rounding in the call's dtypes explains. `got` is on the CPU.
  Comparison judge(const Tensor& got, int output);
  // Allows atol + rtol |want|.
  Comparison judge(const Tensor& got, int output, double rtol, double atol) const;

 private:
  std::vector<Tensor> run(const Call& call) const;
  void probe_sensitivity();
  // The number of consecutive elements, such as a matrix's, that share their errors.
  int64_t block_size(int output) const;

  const Runtime& runtime_;
  Call call_;
  Call widened_;
  bool is_double_precision_ = true;
  double epsilon_;  // of the call's arithmetic
  std::vector<Tensor> results_;
  // By output and block: the most that the result moved when an input moved by about `epsilon_`.
  std::vector<std::vector<double>> sensitivity_;
  int probes_ = 0;
};

}  // namespace oprack::runner
