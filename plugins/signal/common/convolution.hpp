// A call of convolve, with the longer input as the signal and the shorter as the filter.
#pragma once

#include "common/steps.hpp"

namespace oprack::signal {

struct Convolution {
  enum Operand { out_operand, signal_operand, filter_operand };

  explicit Convolution(const sdk::Request& request)
      : signal_input(sdk::extent(request.input(0), -1) < sdk::extent(request.input(1), -1)),
        signal(request.input(signal_input)),
        filter(request.input(1 - signal_input)),
        out(request.output()),
        samples(sdk::extent(signal, -1)),
        taps(sdk::extent(filter, -1)),
        kept(kept_by(request.choice<ConvolveMode>("mode"), samples, taps)) {
    const sdk::Layout* operands[] = {&out, &signal, &filter};
    batch = sdk::make_loop(operands, out.rank - 1, sdk::LoopOrder::first_operand);
  }

  // The real products in a product of a sample and a tap.
  int64_t products() const { return parts_of(signal) * parts_of(filter); }
  static int64_t parts_of(const sdk::Layout& layout) {
    return sdk::is_complex_dtype(layout.dtype) ? 2 : 1;
  }

  int signal_input;
  sdk::Layout signal, filter, out;
  int64_t samples, taps;
  Kept kept;
  sdk::Loop batch;
};

}  // namespace oprack::signal
