// The record of a formula's operations, each of which is a step of an elementwise operator.
#pragma once

#include <cmath>
#include <string_view>
#include <vector>

#include "oprack/abi/value.h"
#include "oprack/sdk/dtype.hpp"

namespace oprack::sdk::detail {

template <class... Parts>
[[noreturn]] void refuse_recording(const Parts&... parts) {
  unsupported("its formula cannot be recorded, because ", parts...);
}

class Tape;

// One lane of a formula: either a known number, or the result of a node of a tape.
template <class T>
struct Symbol {
  T known;
  int node;
  Tape* tape;  // null for a known number

  Symbol() = default;
  Symbol(T number) : known(number), node(-1), tape(nullptr) {}
  Symbol(Tape& owner, int index) : known(), node(index), tape(&owner) {}

  // Every operation that has no operator comes through here.
  operator T() const {
    if (tape) refuse_recording("it works on the bits or the lanes of its values");
    return known;
  }
};

class Tape {
 public:
  struct Node {
    std::string_view op;  // empty for an argument or a constant
    oprack_dtype dtype;
    std::vector<int> inputs = {};
    oprack_scalar constant = {};
    bool varies = false;  // it depends on a tensor, and not only on scalars
  };

  // The formula's arguments are the first nodes: the tensors, and then the scalars.
  Tape(oprack_dtype dtype, int tensor_count, int argument_count) {
    for (int i = 0; i < argument_count; ++i) nodes.push_back({{}, dtype, {}, {}, i < tensor_count});
  }

  // An operation that is already on the tape is reused.
  [[gnu::noinline]] int add_node(std::string_view op, oprack_dtype dtype, std::vector<int> inputs) {
    count_operation();
    bool varies = false;
    for (const int input : inputs) varies |= nodes[input].varies;
    for (int index = 0; index < std::ssize(nodes); ++index) {
      if (nodes[index].op == op && nodes[index].inputs == inputs) return index;
    }
    nodes.push_back({op, dtype, std::move(inputs), {}, varies});
    return static_cast<int>(nodes.size()) - 1;
  }

  template <class T>
  Symbol<T> add(std::string_view op, std::initializer_list<int> inputs) {
    return {*this, add_node(op, dtype_of<T>, inputs)};
  }

  template <class T>
  int node_of(Symbol<T> symbol) {
    if (symbol.tape) return symbol.node;
    const oprack_scalar number{static_cast<double>(symbol.known), 0,
                               is_float<T> ? 0 : static_cast<int64_t>(symbol.known)};
    return add_constant(dtype_of<T>, number);
  }

  // Joins two real nodes. The two parts of one number give back that number.
  [[gnu::noinline]] int join_parts(int re, int im) {
    if (nodes[re].op == "elementwise.real" && nodes[im].op == "elementwise.imag" &&
        nodes[re].inputs == nodes[im].inputs) {
      return nodes[re].inputs.front();
    }
    return add_node("elementwise.complex", complex_dtype(nodes[re].dtype), {re, im});
  }

  // any() and all() may only skip work that no lane needs, so the general path is always right. A
  // mask of scalars is the same in every lane, though, and may choose between different results.
  void note_branch(int mask) {
    count_operation();
    if (!nodes[mask].varies) refuse_recording("it branches on a scalar; use select()");
  }

  std::vector<Node> nodes;
  bool is_for_gradient = false;

 private:
  [[gnu::noinline]] int add_constant(oprack_dtype dtype, const oprack_scalar& number) {
    for (const int index : constants_) {
      const Node& known = nodes[index];
      if (known.dtype == dtype && known.constant.real == number.real &&
          std::signbit(known.constant.real) == std::signbit(number.real) &&
          known.constant.integer == number.integer) {
        return index;
      }
    }
    nodes.push_back({{}, dtype, {}, number});
    return constants_.emplace_back(static_cast<int>(nodes.size()) - 1);
  }

  void count_operation() {
    constexpr int most_operations = 2048;
    if (++operations_ > most_operations) {
      refuse_recording("it has more than ", most_operations,
                       " operations, or loops until its values converge");
    }
  }

  std::vector<int> constants_;
  int operations_ = 0;
};

}  // namespace oprack::sdk::detail
