// The gradients of graphs, through the C++ API. tests/python checks every operator's own rule.
#include <map>

#include "graph/support.hpp"

namespace oprack::test {
namespace {

using namespace std::complex_literals;
using Values = std::map<std::string, Array>;

Graph gradient_of(const Graph& graph, const Values& values, List<oprack_gradient_name> given,
                  List<oprack_gradient_name> wanted, List<const char*> saved = {}) {
  std::vector<Tensor> tensors;
  std::vector<oprack_named_layout> layouts;
  for (const auto& [name, array] : values) {
    layouts.push_back({name.c_str(), &tensors.emplace_back(tensor_of(array)).layout()});
  }
  return graph.gradient({layouts, given, wanted, saved});
}

std::vector<std::string> inputs_of(const Graph& graph) {
  const GraphContents contents = graph.read();
  return {contents->inputs, contents->inputs + contents->input_count};
}

Array run(const Graph& graph, const Values& values) {
  std::vector<Tensor> inputs;
  for (const std::string& name : inputs_of(graph)) inputs.push_back(tensor_of(values.at(name)));
  return read(CompiledGraph(graph, device()).run(inputs)[0]);
}

double real_dot(const Array& a, const Array& b) {
  double total = 0;
  for (int64_t i = 0; i < a.size(); ++i) total += (conj(a[i]) * b[i]).real();
  return total;
}

// Compares the gradient of the output y in one input with a central difference along a random
// direction.
void check_gradient(const Graph& graph, Values values, const char* input) {
  CAPTURE(input);
  const Array y = run(graph, values);
  const Graph backward = gradient_of(graph, values, {{"y", "dy"}}, {{input, "dx"}});
  const Array dy = values.emplace("dy", normal_array(y.dtype(), y.shape(), 11)).first->second;
  const Array x = values.at(input);
  const Array dx = run(backward, values);
  REQUIRE(dx.shape() == x.shape());
  REQUIRE(dx.dtype() == x.dtype());
  const Array direction = normal_array(x.dtype(), x.shape(), 12);
  const auto loss_at = [&](double distance) {
    for (int64_t i = 0; i < x.size(); ++i) values.at(input).set(i, x[i] + distance * direction[i]);
    return real_dot(dy, run(graph, values));
  };
  const bool is_double = sdk::real_dtype(x.dtype()) == OPRACK_F64;
  const double distance = is_double ? 1e-6 : 3e-3;
  const double slope = (loss_at(distance) - loss_at(-distance)) / (2 * distance);
  CHECK(slope != 0);
  CHECK(real_dot(dx, direction) == doctest::Approx(slope).epsilon(is_double ? 1e-7 : 5e-3));
}

TEST_CASE("composites in C++ and in graph files have the gradients of their steps") {
  const Dtype dtype = is_on("npu") ? OPRACK_C64 : OPRACK_C128;
  Graph lmmse(runtime());
  lmmse.step("mimo.lmmse", {"h", "r", "noise"}, {"y"}).output("y");
  Values values{{"h", normal_array(dtype, {4, 2}, 1)},
                {"r", normal_array(dtype, {3, 4, 2}, 2)},
                {"noise", uniform_array(sdk::real_dtype(dtype), {3}, 3, 1, 2)}};
  for (const char* input : {"h", "r", "noise"}) check_gradient(lmmse, values, input);

  Graph residual(runtime());
  residual.step("mimo.residual", {"h", "x", "v"}, {"y"}, {{"gain", 1.0 + 2i}}).output("y");
  values.emplace("x", normal_array(dtype, {3, 2}, 4));
  values.emplace("v", normal_array(dtype, {4}, 5));
  for (const char* input : {"h", "x", "v"}) check_gradient(residual, values, input);
}

TEST_CASE("a gradient passes through every view, and adds up over the uses of a tensor") {
  const Values values{{"x", normal_array(OPRACK_F32, {3, 4, 5}, 1)}};
  const auto check_view = [&](const char* view, Attributes attributes) {
    CAPTURE(view);
    Graph graph(runtime());
    graph.step(view, {"x"}, {"v"}, attributes).step("elementwise.mul", {"v", "v"}, {"y"});
    check_gradient(graph.output("y"), values, "x");
  };
  check_view("view.slice", {{"axis", 2}, {"start", 1}, {"step", 2}});
  check_view("view.slice", {{"axis", -2}, {"start", 9}, {"stop", 0}, {"step", -2}});
  check_view("view.slice", {{"step", -1}});
  check_view("view.transpose", {{"axes", "1,-1,0"}});
  check_view("view.reshape", {{"shape", "2,-1"}});
  check_view("view.broadcast", {{"shape", "2,3,4,5"}});
  check_view("view.diagonal", {{"axis1", 2}, {"axis2", 0}, {"offset", -1}});
  check_view("view.diagonal", {{"axis1", 1}, {"axis2", 2}, {"offset", 2}});
}

TEST_CASE("a gradient graph reads only what it needs, prefers saved results, and fuses") {
  Graph graph(runtime());
  graph.step("elementwise.add", {"x", "b"}, {"sum"}).step("math.exp", {"sum"}, {"y"}).output("y");
  const Values values{{"x", Array(OPRACK_F32, {2}, {0, 1})}, {"b", Array(OPRACK_F32, {2}, {1})}};
  using Names = std::vector<std::string>;
  CHECK(inputs_of(gradient_of(graph, values, {{"sum", "ds"}}, {{"x", "dx"}})) == Names{"ds"});
  CHECK(inputs_of(gradient_of(graph, values, {{"y", "dy"}}, {{"x", "dx"}}, {"y"})) ==
        Names{"dy", "y"});
  const Graph backward = gradient_of(graph, values, {{"y", "dy"}}, {{"x", "dx"}, {"b", "db"}});
  REQUIRE(inputs_of(backward) == Names{"dy", "x", "b"});
  const CompiledGraph compiled(backward, device());
  for (const Tensor& gradient :
       compiled.run({vector_of({1, 2}), vector_of({0, 1}), vector_of({1, 1})})) {
    check_close(read(gradient), {std::exp(1), 2 * std::exp(2)}, 1e-6);
  }
  if (!is_on("npu")) CHECK(compiled.explain()->launch_count == 1);
}

TEST_CASE("the gradient of a gradient gives second derivatives and forward mode") {
  Graph cube(runtime());
  cube.step("math.pows", {"x"}, {"y"}, {{"exponent", 3}}).output("y");
  Values values{{"x", Array(OPRACK_F32, {3}, {-2, 0, 3})}};
  const Graph first = gradient_of(cube, values, {{"y", "dy"}}, {{"x", "dx"}});
  values.emplace("dy", Array(OPRACK_F32, {3}, {1}));
  values.emplace("v", Array(OPRACK_F32, {3}, {1, 1, 2}));
  check_close(run(gradient_of(first, values, {{"dx", "v"}}, {{"x", "ddx"}}), values), {-12, 0, 36},
              1e-6);
  check_close(run(gradient_of(first, values, {{"dx", "v"}}, {{"dy", "t"}}), values), {12, 0, 54},
              1e-6);
}

TEST_CASE("a rule replaces the derived gradient, and an unused input's gradient is 0") {
  Values values{{"x", Array(OPRACK_F32, {2}, {0, 1.2})}, {"spare", Array(OPRACK_F32, {3}, {1})}};
  values.emplace("dy", Array(OPRACK_F32, {2}, {4, 6}));
  const auto gradient = [&](const char* op, const char* input) {
    Graph graph(runtime());
    graph.input("x").input("spare").step(op, {"x"}, {"y"}).output("y");
    return run(gradient_of(graph, values, {{"y", "dy"}}, {{input, "d"}}), values);
  };
  check_close(gradient("made.rounded", "x"), {4, 6});
  check_close(gradient("math.round", "x"), {0, 0});
  check_close(gradient("mimo.softplus", "x"), {2, 6 / (1 + std::exp(-1.2))}, 1e-6);
  check_close(gradient("made.opaque", "spare"), {0, 0, 0});
  check_fails([&] { gradient("made.opaque", "x"); }, OPRACK_UNSUPPORTED,
              {"made.opaque: it has no gradient"});
  check_fails([&] { gradient("made.ping", "x"); }, OPRACK_PACK_ERROR, {"cycle"});
}

TEST_CASE("a NaN in a branch that a formula does not take stays out of its gradient") {
  Graph graph(runtime());
  graph.step("made.roots", {"x"}, {"y"}).output("y");
  Values values{{"x", Array(OPRACK_F32, {4}, {-1, 0, 0.25, 4})}};
  const Graph backward = gradient_of(graph, values, {{"y", "dy"}}, {{"x", "dx"}}, {"x", "y"});
  values.emplace("dy", Array(OPRACK_F32, {4}, {1}));
  check_close(run(backward, values), {1, 1, 2, 0.75}, 1e-6);
}

TEST_CASE("a wrong request for a gradient names its fault") {
  Graph graph(runtime());
  graph.step("elementwise.scale", {"x"}, {"y"}, {{"factor", "$f"}})
      .step("math.is_nan", {"y"}, {"bad"});
  graph.output("y").output("bad");
  const Tensor x = vector_of({1});
  const oprack_named_layout input{"x", &x.layout()};
  const auto request = [&](const char* given, const char* wanted, Attributes parameters) {
    return graph.gradient({{input}, {{given, "dy"}}, {{wanted, "dx"}}, {}, parameters});
  };
  check_close(run(request("y", "x", {{"f", 0.1}}), {{"dy", Array(OPRACK_F32, {1}, {1})}}), {0.1F});
  check_fails([&] { request("y", "x", {}); }, OPRACK_INVALID_ARGUMENT, {"parameter f"});
  check_fails([&] { request("z", "x", {{"f", 1}}); }, OPRACK_NOT_FOUND, {"no tensor 'z'"});
  check_fails([&] { request("bad", "x", {{"f", 1}}); }, OPRACK_INVALID_DTYPE, {"bad is bool"});
  check_fails(
      [&] {
        request("y", "y", {{"f", 1}});
      },
      OPRACK_INVALID_ARGUMENT, {"y is not an input"});
  check_fails(
      [&] {
        graph.gradient({{}, {{"y", "dy"}}, {{"x", "dx"}}});
      },
      OPRACK_INVALID_ARGUMENT, {"'x'"});
}

}  // namespace
}  // namespace oprack::test
