// A graph's steps bound to the layouts of one call, each with its kernel or its fusable program.
#pragma once

#include "dispatch/plan.hpp"
#include "graph/flow.hpp"
#include "oprack/sdk/program_reader.hpp"

namespace oprack::core::graph {

// What a plan is made for.
struct Signature {
  std::span<const oprack_tensor* const> inputs;
  std::span<oprack_tensor* const> outputs;  // null for a row-major one
  std::span<const oprack_value* const> parameters;
};

// A piece of memory, which views share.
struct Storage {
  enum class Kind { input, output, constant, intermediate };

  Kind kind;
  std::string name;
  Layout layout;
  int index = none;               // among the graph's inputs or outputs
  const char* address = nullptr;  // of a constant
  int maker = none;               // a node
  std::vector<int> readers = {};  // the nodes that are not idle
};

// Some elements of a storage.
struct Place {
  int storage = none;  // `none` for an input that is left out
  int64_t offset = 0;  // in bytes
  Layout layout = {};

  bool is(const Place& other) const {
    return storage == other.storage && offset == other.offset &&
           layout.dtype == other.layout.dtype && has_same_offsets(layout, other.layout);
  }
};

// It is idle, or has a program, or has a plan, or else is a copy of one block of bytes.
struct Node {
  // Null for a copy.
  const LaunchChecks* checks() const { return plan ? &plan->checks() : program_checks.get(); }

  const FlowStep* step;
  Call call;
  std::vector<Layout> results = {};
  std::vector<std::optional<Tensor>> constants = {};  // by input
  // As the kernel sees them. A program's have its loop's shape, less any axes of extent 1, and
  // none of them is left out.
  std::vector<Place> reads = {};
  std::vector<Place> writes = {};

  bool is_idle = false;
  bool may_fuse = false;
  std::string kernel = {};
  std::string reason = {};  // why it is not fused
  std::unique_ptr<const Binding> binding = {};
  std::optional<sdk::CheckedProgram> program = {};
  std::unique_ptr<const LaunchChecks> program_checks = {};
  std::unique_ptr<const Plan> plan = {};
};

struct Dataflow {
  std::vector<Storage> storages;
  std::vector<Node> nodes;  // by step
};

// All steps are checked before any kernel is planned.
Dataflow bind_steps(const Flow& flow, const Signature& signature);

// Null if the device has none.
const oprack_pointwise* engine_of(const Device& device);

// The bytes that the places hold, counting a repeated element or place once.
uint64_t bytes_in(std::span<const Place> places);

}  // namespace oprack::core::graph
