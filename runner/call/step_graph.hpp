// A call of an operator as a graph of one step, which the core can explain and differentiate.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

class StepGraph {
 public:
  StepGraph(const Runtime& runtime, const Call& call);

  const Graph& graph() const { return graph_; }
  // The graph's inputs: those of the call, without any that is left out.
  std::vector<Tensor> inputs_on(Device device) const;

  // The inputs and outputs that hold floating-point or complex numbers, by position in the schema.
  std::vector<int> inexact_inputs() const;
  std::vector<int> inexact_outputs() const;

  // The graph of the vector-Jacobian product. Its first inputs are the gradients of the `given`
  // outputs, and its outputs are the gradients of the `wanted` inputs. Throws OPRACK_UNSUPPORTED if
  // the operator lacks one.
  Graph gradient(const std::vector<int>& given, const std::vector<int>& wanted) const;

 private:
  const Runtime& runtime_;
  Call call_;
  std::vector<std::string> output_names_;
  Graph graph_;
};

}  // namespace oprack::runner
