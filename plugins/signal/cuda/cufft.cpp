// Passes on CUDA: cuFFT, opened at run time, with copies for the operands that it cannot address.
#include <cufftXt.h>

#include <mutex>
#include <optional>
#include <utility>

#include "cuda/functions.hpp"
#include "oprack/abi/cuda.h"
#include "oprack/sdk/symbol.hpp"

namespace oprack::signal {
namespace cuda {
namespace {

#define OPRACK_CUFFT_FUNCTION(member, name) \
  decltype(&name) member = sdk::find_symbol<decltype(name)>(shared_object, "cuFFT", #name)

struct CufftLibrary {
  void* shared_object;
  OPRACK_CUFFT_FUNCTION(create, cufftCreate);
  OPRACK_CUFFT_FUNCTION(destroy, cufftDestroy);
  OPRACK_CUFFT_FUNCTION(set_auto_allocation, cufftSetAutoAllocation);
  OPRACK_CUFFT_FUNCTION(make_plan, cufftMakePlanMany64);
  OPRACK_CUFFT_FUNCTION(set_stream, cufftSetStream);
  OPRACK_CUFFT_FUNCTION(set_workspace, cufftSetWorkArea);
  OPRACK_CUFFT_FUNCTION(execute, cufftXtExec);
};

CufftLibrary open_cufft(const sdk::Host& host) {
  void* opened = nullptr;
  sdk::checked(host.extension<oprack_cuda>(OPRACK_CUDA_EXTENSION).open_library, "cufft",
               CUFFT_VER_MAJOR, &opened);
  return {opened};
}

void expect(cufftResult result, oprack_status otherwise) {
  if (result == CUFFT_SUCCESS) return;
  sdk::fail(result == CUFFT_ALLOC_FAILED ? OPRACK_OUT_OF_MEMORY : otherwise,
            "cuFFT answers with the error code ", static_cast<int>(result));
}

// cuFFT's "advanced layout".
struct Embedding {
  long long extents[max_pass_axes];
  long long stride;
  long long distance;
};

// The last `rank` axes of the layout are transformed. Gives nothing if cuFFT cannot address it.
std::optional<Embedding> embedding_of(const sdk::Layout& layout, int rank) {
  const int first = layout.rank - rank;
  const sdk::Layout* operands[] = {&layout};
  const sdk::Loop batch = sdk::make_loop(operands, first, sdk::LoopOrder::row_major);
  Embedding found{{layout.shape[first]}, sdk::stride(layout, -1), batch.strides[0][0]};
  if (batch.rank == 0) found.distance = layout.shape[first] * layout.strides[first];
  if (batch.rank > 1 || found.stride <= 0 || found.distance <= 0) return std::nullopt;
  for (int i = 1; i < rank; ++i) {
    const int64_t outer = layout.strides[first + i - 1];
    const int64_t inner = layout.strides[first + i];
    if (inner <= 0 || outer % inner != 0 || outer / inner < layout.shape[first + i]) {
      return std::nullopt;
    }
    found.extents[i] = outer / inner;
  }
  return found;
}

class CufftPlan {
 public:
  // Both layouts have an embedding.
  CufftPlan(const sdk::Host& host, const Pass& pass, const sdk::Layout& from, const sdk::Layout& to)
      : library_(open_cufft(host)),
        direction_(is_inverse(pass.kind) ? CUFFT_INVERSE : CUFFT_FORWARD) {
    const int rank = static_cast<int>(pass.axes.size());
    long long lengths[max_pass_axes] = {};
    for (int i = 0; i < rank; ++i) lengths[i] = pass.axes[i].length;
    Embedding in = embedding_of(from, rank).value_or(Embedding{});
    Embedding out = embedding_of(to, rank).value_or(Embedding{});

    expect(library_.create(&handle_), OPRACK_DEVICE_ERROR);
    cufftResult result = library_.set_auto_allocation(handle_, 0);
    if (result == CUFFT_SUCCESS) {
      result = library_.make_plan(handle_, rank, lengths, in.extents, in.stride, in.distance,
                                  out.extents, out.stride, out.distance, type_of(pass),
                                  sdk::element_count(to, rank), &workspace_bytes_);
    }
    if (result != CUFFT_SUCCESS) library_.destroy(handle_);
    expect(result, OPRACK_UNSUPPORTED);
  }
  CufftPlan(const CufftPlan&) = delete;
  CufftPlan& operator=(const CufftPlan&) = delete;
  ~CufftPlan() { library_.destroy(handle_); }

  uint64_t workspace_bytes() const { return workspace_bytes_; }

  // The handle holds the stream and the workspace, so threads take turns to queue their work.
  void run(const void* from, void* to, void* workspace, void* stream) const {
    const std::lock_guard lock(mutex_);
    expect(library_.set_stream(handle_, static_cast<cudaStream_t>(stream)), OPRACK_DEVICE_ERROR);
    if (workspace_bytes_ > 0)
      expect(library_.set_workspace(handle_, workspace), OPRACK_DEVICE_ERROR);
    expect(library_.execute(handle_, const_cast<void*>(from), to, direction_), OPRACK_DEVICE_ERROR);
  }

 private:
  static cufftType type_of(const Pass& pass) {
    const bool is_double = pass.part_dtype() == OPRACK_F64;
    if (pass.kind == Transform::rfft) return is_double ? CUFFT_D2Z : CUFFT_R2C;
    if (pass.kind == Transform::irfft) return is_double ? CUFFT_Z2D : CUFFT_C2R;
    return is_double ? CUFFT_Z2Z : CUFFT_C2C;
  }

  CufftLibrary library_;
  int direction_;
  cufftHandle handle_ = 0;
  size_t workspace_bytes_ = 0;
  mutable std::mutex mutex_;
};

// The same pass with its axes last, and all axes but a real one in the order of the target's
// memory.
Pass with_axes_last(Pass pass) {
  const auto lies_wider = [&](int a, int b) {
    return std::abs(pass.to.strides[a]) > std::abs(pass.to.strides[b]);
  };
  std::stable_sort(pass.axes.begin(), pass.axes.end() - pass.is_real(),
                   [&](TransformAxis a, TransformAxis b) { return lies_wider(a.axis, b.axis); });
  std::vector<int> order;
  for (int axis = 0; axis < pass.to.rank; ++axis) {
    if (std::ranges::count(pass.axes, axis, &TransformAxis::axis) == 0) order.push_back(axis);
  }
  std::stable_sort(order.begin(), order.end(), lies_wider);
  for (TransformAxis& each : pass.axes) {
    order.push_back(each.axis);
    each.axis = static_cast<int>(order.size()) - 1;
  }
  for (sdk::Layout* layout : {&pass.from, &pass.to}) {
    const sdk::Layout given = *layout;
    for (int axis = 0; axis < given.rank; ++axis) {
      layout->shape[axis] = given.shape[order[axis]];
      layout->strides[axis] = given.strides[order[axis]];
    }
  }
  return pass;
}

// One way to run a pass whose axes come last: copy in if need be, transform, and copy out or scale.
class Route {
 public:
  // cuFFT reads and writes real numbers in pairs, so it takes a real operand only if `has_pairs`.
  Route(const sdk::Request& request, const Pass& pass, bool has_pairs) {
    const int rank = static_cast<int>(pass.axes.size());
    const oprack_dtype part = pass.part_dtype();
    const auto dtype_of = [&](bool is_real) { return is_real ? part : sdk::complex_dtype(part); };
    sdk::Layout from = pass.to;
    for (const TransformAxis& each : pass.axes) from.shape[each.axis] = each.length;
    const int64_t length = pass.axes.back().length;
    if (pass.kind == Transform::irfft) from.shape[from.rank - 1] = half_spectrum(length);
    from = sdk::packed_layout(dtype_of(pass.kind == Transform::rfft), sdk::shape_of(from));
    sdk::Layout to =
        sdk::packed_layout(dtype_of(pass.kind == Transform::irfft), sdk::shape_of(pass.to));

    const auto can_stand_for = [&](const sdk::Layout& operand, const sdk::Layout& buffer) {
      const bool is_real = operand.dtype == part;
      return operand.dtype == buffer.dtype &&
             std::ranges::equal(sdk::shape_of(operand), sdk::shape_of(buffer)) &&
             (!is_real || (has_pairs && sdk::stride(operand, -1) == 1)) &&
             embedding_of(operand, rank);
    };
    double scale = pass.scale;
    // A transform to real numbers overwrites its input.
    if (pass.kind != Transform::irfft && can_stand_for(pass.from, from)) {
      from = pass.from;
    } else {
      from_ = memory_.add(from);
      copy_in_ = plan_copy(request, {pass.from, from, std::exchange(scale, 1)});
    }
    if (can_stand_for(pass.to, to)) {
      to = pass.to;
    } else {
      to_ = copy_in_ && !pass.is_real() ? from_ : memory_.add(to);
    }
    if (to_ || scale != 1) copy_out_ = plan_copy(request, {to, pass.to, scale});
    if (pass.kind == Transform::irfft) {
      symmetry_ = symmetry_function(part);
      symmetry_arguments_ = {sdk::element_count(from, 1), rank > 2 ? sdk::extent(from, -3) : 1,
                             rank > 1 ? sdk::extent(from, -2) : 1, length, nullptr};
    }
    uses_real_operand_ = pass.kind == Transform::rfft ? !copy_in_ : pass.is_real() && !to_;
    plan_ = std::make_unique<CufftPlan>(request.host(), pass, from, to);
    inner_ = memory_.add(plan_->workspace_bytes());
  }

  bool uses_real_operand() const { return uses_real_operand_; }
  uint64_t workspace_bytes() const { return memory_.bytes(); }

  void run(const void* from, void* to, char* workspace, void* stream) const {
    if (copy_in_) copy_in_->run(from, workspace + from_, nullptr, stream);
    if (symmetry_) {
      SymmetryArguments bound = symmetry_arguments_;
      bound.spectra = workspace + from_;
      const int64_t edges = bound.length % 2 == 0 ? 2 : 1;
      symmetry_.launch(sdk::cuda::grid_of(sdk::ceil_div(bound.lines, block_threads), edges), bound,
                       static_cast<cudaStream_t>(stream));
    }
    void* result = to_ ? workspace + *to_ : to;
    plan_->run(copy_in_ ? workspace + from_ : from, result, workspace + inner_, stream);
    if (copy_out_) copy_out_->run(result, to, nullptr, stream);
  }

 private:
  std::unique_ptr<Step> copy_in_, copy_out_;
  DeviceFunction<SymmetryArguments> symmetry_;
  SymmetryArguments symmetry_arguments_{};
  std::unique_ptr<CufftPlan> plan_;
  bool uses_real_operand_ = false;
  WorkspaceLayout memory_;
  uint64_t from_ = 0, inner_ = 0;
  std::optional<uint64_t> to_;
};

// A plan does not know its pointers, so it has a second route for a real operand at an odd element.
class CudaPass : public Step {
 public:
  CudaPass(const sdk::Request& request, const Pass& pass)
      : usual_(request, pass, true),
        reads_reals_(pass.kind == Transform::rfft),
        pair_bytes_(2 * sdk::size_of(pass.part_dtype())) {
    if (usual_.uses_real_operand() &&
        (reads_reals_ ? pass.from : pass.to).alignment < pair_bytes_) {
      unpaired_.emplace(request, pass, false);
    }
  }

  uint64_t workspace_bytes() const override {
    return std::max(usual_.workspace_bytes(), unpaired_ ? unpaired_->workspace_bytes() : 0);
  }

  void run(const void* from, void* to, char* workspace, void* stream) const override {
    const bool is_odd = reinterpret_cast<uintptr_t>(reads_reals_ ? from : to) % pair_bytes_ != 0;
    (is_odd && unpaired_ ? *unpaired_ : usual_).run(from, to, workspace, stream);
  }

 private:
  Route usual_;
  std::optional<Route> unpaired_;
  bool reads_reals_;
  uint32_t pair_bytes_;
};

// cuFFT takes only one batch axis. Where a second has large slices, a call for each beats copying.
class SlicedPass : public Step {
 public:
  static bool pays(const Pass& pass) {
    constexpr int64_t least_elements = 1 << 19;  // outweigh a launch
    const int rank = static_cast<int>(pass.axes.size());
    if (pass.to.rank < rank + 2 || pass.to.shape[0] == 1 || embedding_of(pass.to, rank))
      return false;
    const sdk::Layout slice = slice_of(pass).to;
    return sdk::element_count(slice) >= least_elements && embedding_of(slice, rank);
  }

  SlicedPass(const sdk::Request& request, const Pass& pass)
      : slice_(request, slice_of(pass)),
        count_(pass.to.shape[0]),
        from_step_(pass.from.strides[0] * sdk::size_of(pass.from.dtype)),
        to_step_(pass.to.strides[0] * sdk::size_of(pass.to.dtype)) {}

  uint64_t workspace_bytes() const override { return slice_.workspace_bytes(); }

  void run(const void* from, void* to, char* workspace, void* stream) const override {
    for (int64_t i = 0; i < count_; ++i) {
      slice_.run(static_cast<const char*>(from) + i * from_step_,
                 static_cast<char*>(to) + i * to_step_, workspace, stream);
    }
  }

 private:
  static Pass slice_of(Pass pass) {
    for (sdk::Layout* layout : {&pass.from, &pass.to}) {
      layout->shape[0] = 1;
      layout->alignment = sdk::size_of(layout->dtype);
    }
    return pass;
  }

  CudaPass slice_;
  int64_t count_;
  int64_t from_step_, to_step_;  // in bytes
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Step> plan_pass(const sdk::Request& request, const Pass& pass) {
  const Pass ordered = cuda::with_axes_last(pass);
  if (cuda::SlicedPass::pays(ordered)) return std::make_unique<cuda::SlicedPass>(request, ordered);
  return std::make_unique<cuda::CudaPass>(request, ordered);
}

}  // namespace oprack::signal
