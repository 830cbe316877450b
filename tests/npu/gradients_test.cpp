// Runs gradient graphs on the NPU, and compares their results with the CPU's.
#include "npu/like_cpu.hpp"

namespace oprack::test {
namespace {

void check_graph_like_cpu(const Graph& graph, Tensors inputs, double tolerance) {
  const std::vector<Tensor> want =
      CompiledGraph(graph, runtime().device("cpu")).run(on_cpu(inputs));
  const std::vector<Tensor> got = CompiledGraph(graph, device()).run(inputs);
  for (size_t i = 0; i < want.size(); ++i) {
    check_close(read(got[i]), read(want[i]).values(), tolerance, tolerance);
  }
}

// The graph makes `y` from one matrix `x`.
void check_gradient(Graph& graph, std::initializer_list<Dtype> dtypes = {OPRACK_F32, OPRACK_F64}) {
  graph.output("y");
  for (const Dtype dtype : dtypes) {
    for (const Order order : {Order::row_major, Order::column_major}) {
      INFO(to_text(dtype), " in ", order);
      const Placed x(uniform_array(dtype, {6, 4}, 1, -2, 2), order);
      const Array y = read(CompiledGraph(graph, device()).run({x})[0]);
      const Graph gradient = graph.gradient({.inputs = {{"x", &x.tensor().layout()}},
                                             .given = {{"y", "dy"}},
                                             .wanted = {{"x", "dx"}}});
      const Placed dy(uniform_array(y.dtype(), y.shape(), 2), Order::gapped);
      std::vector<Tensor> inputs{dy, x};
      inputs.resize(gradient.read()->input_count);
      check_graph_like_cpu(gradient, inputs, 64 * epsilon_of(dtype));
    }
  }
}

TEST_CASE("the gradients of formulas") {
  for (const char* op : {"npu_formulas.softsign", "npu_formulas.activations", "math.sigmoid"}) {
    CAPTURE(op);
    check_gradient(Graph(runtime()).step(op, {"x"}, {"y"}));
  }
  check_gradient(Graph(runtime())
                     .step("math.sin", {"x"}, {"s"})
                     .step("npu_formulas.shrink", {"x", "s"}, {"y"}, {{"limit", 0.75}}));
  check_gradient(Graph(runtime()).step("npu_formulas.mix", {"x", "x"}, {"y"}, {{"gain", "1-2j"}}),
                 {OPRACK_C64});
}

TEST_CASE("the gradient of a chain with labels and unary ops") {
  check_gradient(Graph(runtime()).step(
      "elementwise.binary", {"x", "x"}, {"y"},
      {{"modes", "ab,cb->bca"}, {"op_a", "gelu"}, {"op_c", "exp"}, {"op", "mul"}, {"alpha", 2}}));
}

TEST_CASE("the gradients of views, which are strided copies") {
  check_gradient(Graph(runtime())
                     .step("view.slice", {"x"}, {"rows"}, {{"start", 4}, {"step", -2}})
                     .step("elementwise.mul", {"rows", "rows"}, {"y"}));
  check_gradient(Graph(runtime())
                     .step("view.diagonal", {"x"}, {"d"}, {{"offset", -1}})
                     .step("math.exp", {"d"}, {"y"}));
  check_gradient(Graph(runtime())
                     .step("view.transpose", {"x"}, {"t"})
                     .step("view.reshape", {"t"}, {"y"}, {{"shape", "[3,8]"}}));
  check_gradient(Graph(runtime()).step("view.broadcast", {"x"}, {"y"}, {{"shape", "[3,6,4]"}}));
}

TEST_CASE("copies and steps of any dtypes may share a loop") {
  for (const Dtype dtype : {OPRACK_BOOL, OPRACK_BF16, OPRACK_I64, OPRACK_F64, OPRACK_C128}) {
    CAPTURE(to_text(dtype));
    Graph graph(runtime());
    graph.step("view.transpose", {"other"}, {"copied"});
    graph.step("elementwise.add", {"copied", "copied"}, {"doubled"});
    graph.step("elementwise.cast", {"doubled"}, {"cast"}, {{"dtype", "f32"}});
    graph.step("elementwise.mul", {"x", "x"}, {"square"});
    graph.step("elementwise.add", {"square", "cast"}, {"sum"});
    graph.input("other").input("x").output("copied").output("sum");
    check_graph_like_cpu(graph,
                         {Placed(uniform_array(dtype, {4, 6}, 1, 0, 2)),
                          Placed(uniform_array(OPRACK_F32, {6, 4}, 2))},
                         epsilon_of(OPRACK_F32));
  }
}

}  // namespace
}  // namespace oprack::test
