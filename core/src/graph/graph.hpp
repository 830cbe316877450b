// A graph as its author states it: steps, constants and outputs, joined only by their names.
#pragma once

#include <map>

#include "dispatch/call.hpp"
#include "graph/given_value.hpp"
#include "graph/options.hpp"
#include "oprack/call_rules.h"
#include "oprack/graph.h"
#include "pack/registry.hpp"
#include "tensor/tensor.hpp"

namespace oprack::core::graph {

// Runs `body`, and puts the place, if there is one, before the message of any failure.
template <class Body>
decltype(auto) at_place(const std::string& place, Body&& body) {
  try {
    return body();
  } catch (const sdk::Error& error) {
    sdk::fail(error.status(), place, place.empty() ? "" : ": ", error.what());
  }
}

// The function `factor * s + offset` of a number s, or of its conjugate.
struct ScalarMap {
  double factor = 1;
  double offset = 0;
  bool conjugates = false;

  oprack_scalar operator()(oprack_scalar number) const {
    if (conjugates) number.imag = -number.imag;
    if (factor == 1 && offset == 0) return number;
    number = {factor * number.real + offset, factor * number.imag, 0};
    number.integer = oprack_scalar_integer(number);
    return number;
  }
  ScalarMap after(const ScalarMap& first) const {
    return {factor * first.factor, factor * first.offset + offset, conjugates != first.conjugates};
  }
};

struct Step {
  // An attribute that is given at each run.
  struct Parameter {
    int attribute;
    std::string name;
    ScalarMap map = {};  // from the parameter to the attribute; only a composite's steps set it
  };

  const Schema& schema() const { return *call.schema; }
  // Runs `body`, and puts the place and the operator before the message of any failure.
  template <class Body>
  decltype(auto) explaining(Body&& body) const {
    return at_place(place, [&]() -> decltype(auto) { return naming(schema(), body); });
  }

  int number;
  std::string place;                      // such as "chain.toml, line 4, step 1"
  Call call;                              // holds only the fixed attributes
  std::vector<std::string> inputs = {};   // as in the schema; empty if left out
  std::vector<std::string> outputs = {};  // likewise
  std::vector<std::pair<std::string, GivenValue>> attributes = {};
  std::vector<Parameter> parameters = {};
  std::string options_text = {};
  Options options = {};
};

struct Constant {
  Tensor tensor;
  // Numbers that name no dtype keep their text, since each step gives them the dtype of its other
  // operands.
  std::string literal = {};
  oprack_input_form form = OPRACK_INPUT_TENSOR;
};

// A declared input or output.
struct Port {
  int index;  // in the order given
  std::string place;
};

// Each function makes the checks that do not depend on the rest of the graph.
struct Graph {
  explicit Graph(Context& owner);
  Graph(Context& owner, std::shared_ptr<const Registry> scan);

  // `line` is such as "chain.toml, line 4", or empty.
  void add_step(const oprack_graph_step& given, const std::string& line = {});
  void add_constant(const char* name, Constant constant);
  void add_input(const char* name, const std::string& line = {});
  void add_output(const char* name, const std::string& line = {});

  Context& context;
  std::shared_ptr<const Registry> registry;  // the registry in which the schemas were found
  std::string file;                          // empty if the graph was built through the API
  std::string summary;
  std::vector<Step> steps;
  std::map<std::string, Constant> constants;
  std::map<std::string, Port> inputs;  // empty if the steps imply them
  std::map<std::string, Port> outputs;
  std::map<std::string, std::string> axes;  // by input or output, for a graph that is an operator
  Options options;
  bool is_derived = false;  // the core made it, so the limits on what users write do not apply
};

// Finds an operator or a view.
const Schema& step_schema(Context& context, const Registry& registry, std::string_view op);

Graph read_graph_file(Context& context, const std::string& path);
// The files of the constants are found beside `path`.
Graph read_graph_text(Context& context, std::string_view text, const std::string& path);

}  // namespace oprack::core::graph
