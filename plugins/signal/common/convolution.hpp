// A call of convolve, with the longer input as the signal and the shorter as the filter.
#pragma once

#include "common/steps.hpp"

namespace oprack::signal {

struct Convolution {
  // The order of the operands in `batch.strides`.
  enum Operand { out_operand, signal_operand, filter_operand };

  explicit Convolution(const sdk::Request& request)
      : swaps(sdk::extent(request.input("x"), -1) < sdk::extent(request.input("y"), -1)),
        signal_input(request.input_index(swaps ? "y" : "x")),
        filter_input(request.input_index(swaps ? "x" : "y")),
        signal(request.input(signal_input)),
        filter(request.input(filter_input)),
        out(request.output()),
        samples(sdk::extent(signal, -1)),
        taps(sdk::extent(filter, -1)),
        kept(kept_by(request.choice<ConvolveMode>("mode"), samples, taps)) {
    const sdk::Layout* operands[] = {&out, &signal, &filter};
    batch = sdk::make_loop(operands, out.rank - 1, sdk::LoopOrder::first_operand);
  }

  // The number of real multiplications in the product of a sample and a tap.
  int64_t products() const { return parts_of(signal) * parts_of(filter); }
  static int64_t parts_of(const sdk::Layout& layout) {
    return sdk::is_complex_dtype(layout.dtype) ? 2 : 1;
  }

  bool swaps;
  int signal_input, filter_input;  // positions at launch
  sdk::Layout signal, filter, out;
  int64_t samples, taps;
  Kept kept;
  sdk::Loop batch;
};

}  // namespace oprack::signal
