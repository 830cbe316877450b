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
    const bool is_binary = arguments.input_count() == 2;
    const int first_unary = is_binary ? int{binary_op_a} : trinary_op_a;
    for (int i = 0; i < arguments.input_count(); ++i) {
      unary.push_back(arguments.choice<UnaryOp>(first_unary + i));
      if (i > 0) joins.push_back(arguments.choice<BinaryOp>(binary_op + i - 1));
    }
    const int asked = is_binary ? int{binary_compute} : trinary_compute;
    compute = sdk::compute_dtype(arguments.has_attribute(asked) ? arguments.dtype(asked) : output);
    if (sdk::is_complex_dtype(output)) compute = sdk::complex_dtype(compute);
  }

  // A real input stays real until its unary op is done.
  oprack_dtype compute_for(oprack_dtype input) const {
    return sdk::is_complex_dtype(input) ? compute : sdk::real_dtype(compute);
  }
};
static_assert(int{binary_op} == trinary_op_ab);

}  // namespace oprack::elementwise
