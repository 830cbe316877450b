// A call of `binary` or `trinary`, in the form that they share.
#pragma once

#include <vector>

#include "oprack/sdk/arguments.hpp"
#include "ops/arguments.hpp"

namespace oprack::elementwise {

// Input i gives the term `scalar[i] unary[i](input[i])`, where scalar i is the launch's.
// The terms are joined from the left, term i + 1 by `joins[i]`.
struct Chain {
  std::vector<UnaryOp> unary;
  std::vector<BinaryOp> joins;
  oprack_dtype compute;  // never one with 16-bit parts; complex if the output is

  Chain(const sdk::Arguments& arguments, oprack_dtype output) {
    const auto read = [&]<class Op>(std::vector<Op>& ops,
                                    std::initializer_list<const char*> names) {
      for (const char* name : names) ops.push_back(arguments.choice<Op>(name));
    };
    if (arguments.op_name() == "binary") {
      read(unary, {"op_a", "op_c"});
      read(joins, {"op"});
    } else {
      read(unary, {"op_a", "op_b", "op_c"});
      read(joins, {"op_ab", "op_abc"});
    }
    compute = sdk::compute_dtype(arguments.has_attribute("compute") ? arguments.dtype("compute")
                                                                    : output);
    if (sdk::is_complex_dtype(output)) compute = sdk::complex_dtype(compute);
  }

  // A real input stays real until its unary op is done.
  oprack_dtype compute_for(oprack_dtype input) const {
    return sdk::is_complex_dtype(input) ? compute : sdk::real_dtype(compute);
  }
};

}  // namespace oprack::elementwise
