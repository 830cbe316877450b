// The calls of `binary` and `trinary` that the NPU's kernels take.
#pragma once

#include "ops/chain.hpp"

namespace oprack::elementwise {

// Declines a chain that has a unary op. The composite applies those, and then calls the kernel.
inline Chain plain_chain(const sdk::Arguments& arguments) {
  Chain chain(arguments, arguments.output().dtype);
  for (const UnaryOp op : chain.unary) {
    if (op != UnaryOp::identity) sdk::unsupported("it leaves unary ops to the composite");
  }
  return chain;
}

}  // namespace oprack::elementwise
