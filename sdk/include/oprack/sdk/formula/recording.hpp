// Turns a formula into steps of elementwise operators, by running it on symbols.
//
// select() stands for a branch, but its steps compute both sides. In a gradient, a NaN slope on the
// side that is not taken would survive being multiplied by 0. So steps that will be differentiated
// read their operands through a second select on the same mask, whose gradient discards that side.
#pragma once

#include <optional>

#include "oprack/sdk/composite.hpp"
#include "oprack/sdk/formula/dtype_set.hpp"
#include "oprack/sdk/formula/function.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::sdk {
namespace compose {

// A function at one dtype.
struct Recording {
  oprack_dtype dtype{};                      // of its arguments
  int (*run)(sdk::detail::Tape&) = nullptr;  // returns the node of the result
};
using Recordings = ByDtype<Recording>;

}  // namespace compose

namespace detail {

template <class Result>
int result_node(Tape& tape, const Result& result) {
  if constexpr (is_mask<Result>) {
    return tape.node_of(result.raw);
  } else {
    return node_of(tape, result);
  }
}

template <class Function, class S, int... argument>
int run_on_symbols(Tape& tape, Indices<argument...> /*places*/) {
  using T = compute_t<S>;
  if constexpr (Takes<Function, Repeat<vec<T>, argument>..., stored<S>>) {
    return result_node(tape, Function::call(vec_at<T>(tape, argument)..., stored<S>{}));
  } else if constexpr (Takes<Function, Repeat<vec<T>, argument>...>) {
    return result_node(tape, Function::call(vec_at<T>(tape, argument)...));
  } else {
    refuse_recording("it does not take every input and scalar as a vec");
  }
}

template <class Function, DtypeSet dtypes, int argument_count>
struct RecordingMaker {
  template <class S>
  constexpr compose::Recording operator()(S /*element*/) const {
    if constexpr (includes(dtypes, dtype_of<S>)) {
      return {is_bool<S> ? OPRACK_U8 : dtype_of<compute_t<S>>, [](Tape& tape) {
                return run_on_symbols<Function, S>(tape, typename CountTo<argument_count>::type());
              }};
    }
    return {};
  }
};

// Emits the nodes that a result depends on.
class Replay {
 public:
  Replay(const Tape& tape, int result, const std::vector<compose::Array>& arguments, bool guards)
      : nodes_(tape.nodes), arrays_(nodes_.size()), branches_(nodes_.size()) {
    for (size_t i = 0; i < arguments.size(); ++i) arrays_[i] = cast(arguments[i], nodes_[i].dtype);
    branches_[result].emplace();
    for (int node = result; node >= 0; --node) note_uses(node, guards);
    // A guard may need a mask that was recorded after the guarded node, which then waits for it.
    while (!arrays_[result]) {
      for (int node = 0; node <= result; ++node) {
        if (branches_[node] && !arrays_[node] && is_ready(node)) emit(node);
      }
    }
    result_ = arrays_[result];
  }

  compose::Array result() const { return result_; }

 private:
  // One side of a select.
  struct Branch {
    int mask;
    bool side;
    bool operator==(const Branch&) const = default;
  };
  using Branches = std::vector<Branch>;

  void note_uses(int node, bool guards) {
    const std::optional<Branches>& own = branches_[node];
    if (!own) return;
    const std::vector<int>& inputs = nodes_[node].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Branches use = *own;
      if (guards && i > 0 && nodes_[node].op == "elementwise.select") {
        use.push_back({inputs[0], i == 1});
      }
      std::optional<Branches>& common = branches_[inputs[i]];
      if (!common) common = use;
      std::erase_if(*common, [&](const Branch& branch) { return !contains(use, branch); });
    }
  }

  bool is_ready(int node) const {
    const auto exists = [&](int other) { return static_cast<bool>(arrays_[other]); };
    return std::ranges::all_of(nodes_[node].inputs, exists) &&
           std::ranges::all_of(branches_[node].value(), exists, &Branch::mask);
  }

  compose::Array guarded(int input, int user) const {
    compose::Array array = arrays_[input];
    if (!nodes_[input].varies || !compose::is_inexact(nodes_[input].dtype) ||
        !compose::is_inexact(nodes_[user].dtype)) {
      return array;
    }
    for (const Branch& branch : branches_[user].value()) {
      if (contains(branches_[input].value(), branch)) continue;
      const compose::Array mask = arrays_[branch.mask];
      array = branch.side ? select(mask, array, 1) : select(mask, 1, array);
    }
    return array;
  }

  void emit(int index) {
    const Tape::Node& node = nodes_[index];
    if (node.op.empty()) {
      arrays_[index] = constant(arrays_.front(), node.constant, node.dtype);
      return;
    }
    std::vector<compose::Array> inputs;
    inputs.reserve(node.inputs.size());
    for (const int input : node.inputs) inputs.push_back(guarded(input, index));
    arrays_[index] = step(std::string(node.op).c_str(), inputs);
  }

  const std::vector<Tape::Node>& nodes_;
  std::vector<compose::Array> arrays_;
  // By node: the branches that hold all of its uses, or nothing if it has no use.
  std::vector<std::optional<Branches>> branches_;
  compose::Array result_;
};

}  // namespace detail

namespace compose {

// The recordings of a function from OPRACK_FUNCTION, by dtype.
template <class Function, DtypeSet dtypes, int input_count, int scalar_count = 0>
inline constexpr Recordings recordings_of{
    sdk::detail::RecordingMaker<Function, dtypes, input_count + scalar_count>{}};

// Applies a recorded function. The first `input_count` arguments are tensors, and the others hold
// its scalars. The result is in the compute dtype.
[[gnu::noinline]] inline Array replay(const Recording& recording,
                                      const std::vector<Array>& arguments, int input_count,
                                      bool is_for_gradient) {
  if (!recording.run) unsupported("it has no code for ", arguments.front().dtype());
  sdk::detail::Tape tape(recording.dtype, input_count, static_cast<int>(arguments.size()));
  const int result = recording.run(tape);
  return sdk::detail::Replay(tape, result, arguments, is_for_gradient).result();
}

}  // namespace compose
}  // namespace oprack::sdk
