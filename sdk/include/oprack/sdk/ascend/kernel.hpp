// Bases for NPU kernels: they measure the workspace while planning, and replay steps at a launch.
#pragma once

#include <mutex>

#include "oprack/sdk/ascend/convert.hpp"
#include "oprack/sdk/kernel.hpp"

namespace oprack::sdk::ascend {

inline Cann cann_of(const Request& request) {
  return Cann(request.host().extension<oprack_ascend>(OPRACK_ASCEND_EXTENSION));
}

// Inputs that were left out are not listed.
struct Operands {
  Arrays inputs;
  Arrays outputs;
};

class Kernel {
 public:
  // The steps must depend only on layouts and attributes. Planning tries 3 + i, -3 and 0 for the
  // attributes that are given at launch, so no other value may need more workspace.
  using Steps = std::function<void(Queue&, const Operands&)>;

  Kernel(const Request& request, Steps steps) : cann_(cann_of(request)), steps_(std::move(steps)) {
    uintptr_t made_up = uintptr_t{1} << 44;
    const auto next_address = [&] { return made_up += uintptr_t{1} << 40; };
    for (int i = 0; i < request.input_count(); ++i) {
      if (!request.has_input(i)) continue;
      operands_.inputs.push_back({request.input(i), next_address()});
      input_positions_.push_back(i);
    }
    for (int i = 0; i < request.output_count(); ++i) {
      operands_.outputs.push_back({request.output(i), next_address()});
    }
    for (const oprack_scalar stand_in : {oprack_scalar{3, 1, 3}, whole(-3), whole(0)}) {
      Queue queue(cann_, stand_in);
      steps_(queue, operands_);
      bytes_ = std::max(bytes_, queue.peak_bytes());
      if (!queue.read_a_scalar()) break;
    }
    if (bytes_ > request.workspace_limit()) {
      own_ = std::make_unique<OwnWorkspace>(request.host().allocate(bytes_), cann_);
    }
  }

  uint64_t workspace_bytes() const { return own_ ? 0 : bytes_; }

  void launch(const Launch& launch) const {
    if (!own_) return run(launch, launch.workspace());
    const std::lock_guard lock(own_->mutex);
    if (own_->used) cann_.call("aclrtStreamWaitEvent", launch.stream(), own_->free.get());
    const auto record = [&] {
      cann_.call("aclrtRecordEvent", own_->free.get(), launch.stream());
      own_->used = true;
    };
    try {
      run(launch, own_->memory.get());
    } catch (...) {
      record();
      throw;
    }
    record();
  }

 private:
  // CANN's operators need scratch memory even where the caller allows no workspace. Launches take
  // turns with it on the device, whatever their streams.
  struct OwnWorkspace {
    OwnWorkspace(std::shared_ptr<void> allocated, Cann cann)
        : memory(std::move(allocated)), free(cann.create_event(false)) {}

    std::shared_ptr<void> memory;
    Handle free;
    std::mutex mutex;
    bool used = false;
  };

  void run(const Launch& launch, void* workspace) const {
    Operands operands = operands_;
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      operands.inputs[i] = array_at(launch.input(input_positions_[i]), operands.inputs[i]);
    }
    for (size_t i = 0; i < operands.outputs.size(); ++i) {
      operands.outputs[i] = array_at(launch.output(static_cast<int>(i)), operands.outputs[i]);
    }
    Queue queue(cann_, launch.raw(), workspace, bytes_);
    steps_(queue, operands);
  }

  Cann cann_;
  Steps steps_;
  Operands operands_;
  std::vector<int> input_positions_;
  uint64_t bytes_ = 0;
  std::unique_ptr<OwnWorkspace> own_;
};

struct PointwiseOptions {
  bool widen_inputs = true;  // to their compute dtypes
  oprack_dtype result{};     // what the formula writes, if not the output's compute dtype
};

// Sees one block at a time, as flat arrays. `out` may be the memory of an input, so write it last,
// and write no input.
using Formula = std::function<void(Queue&, const Array& out, const Arrays& inputs)>;

// For operands of one shape, and of any rank, strides and size.
inline void pointwise(Queue& queue, const Array& output, Arrays operands, const Formula& formula,
                      const PointwiseOptions& options = {}) {
  operands.insert(operands.begin(), output);
  for_each_block(queue, operands, {}, [&](const Arrays& block, int64_t) {
    Arrays inputs(block.begin() + 1, block.end());
    for (Array& x : inputs) {
      x = flat(load(queue, x, options.widen_inputs ? compute_dtype(x.dtype) : x.dtype));
    }
    const bool is_default = options.result == oprack_dtype{};
    store(queue, block[0], is_default ? compute_dtype(output.dtype) : options.result,
          [&](const Array& out) {
            const Queue::Scope scope(queue);
            formula(queue, flat(out), inputs);
          });
  });
}

// A kernel that works element by element.
struct PointwiseKernel : Kernel {
  PointwiseKernel(const Request& request, const Formula& formula, PointwiseOptions options = {})
      : Kernel(request, [formula, options](Queue& queue, const Operands& operands) {
          pointwise(queue, operands.outputs[0], operands.inputs, formula, options);
        }) {}
};

// Kernels that need nothing from the request but its operands.
template <void (*steps)(Queue&, const Operands&)>
struct StepsKernel : Kernel {
  explicit StepsKernel(const Request& request) : Kernel(request, steps) {}
};

template <void (*formula)(Queue&, const Array& out, const Arrays& inputs)>
struct FormulaKernel : PointwiseKernel {
  explicit FormulaKernel(const Request& request) : PointwiseKernel(request, formula) {}
};

// The formula of a function that returns its result.
template <Array (*function)(Queue&, const Array&)>
void result_of(Queue& queue, const Array& out, const Arrays& inputs) {
  copy(queue, out, function(queue, inputs[0]));
}

}  // namespace oprack::sdk::ascend
