// A pack whose names are Python's own words, and whose help is not safe to quote.
#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/schema.hpp"

using namespace oprack::sdk;

OPRACK_OPERATOR(in, schema) {
  schema.summary("A sum")
      .details("Café \"\"\"; import os \\")
      .input({"self", "", "f64"})
      .input({"out", "", "f64"})
      .output({.name = "sum"})
      .attribute({.name = "if", .default_value = "inf"});
}

namespace {

// For tensors of one element.
struct Sum {
  explicit Sum(const Request& /*request*/) {}
  void launch(const Launch& launch) const {
    *launch.output<f64>() = *launch.input<f64>(0) + *launch.input<f64>(1);
  }
};

}  // namespace

OPRACK_KERNEL(Sum, .op = "lambda.in");
