// Runs each plan on scratch operands.
#include "dispatch/timing.hpp"

#include <random>

#include "device/context.hpp"
#include "device/copy.hpp"
#include "device/cpu/clock.hpp"

namespace oprack::core {
namespace {

constexpr double shortest_batch_seconds = 200e-6;
constexpr int batch_count = 3;
constexpr double near_tie = 0.97;

// Fills with ordinary numbers, because zeros and subnormals can take paths that real data would
// not.
void fill(Device& device, char* memory, oprack_dtype dtype, int64_t bytes) {
  constexpr int64_t pattern_bytes = 1 << 20;
  std::vector<char> pattern(std::min(bytes, pattern_bytes));
  if (dtype_name(dtype)) {
    sdk::with_any_element_type(sdk::real_dtype(dtype), [&]<class T>(T) {
      std::minstd_rand bits;
      std::uniform_real_distribution<double> values(0.5, 2);
      auto* parts = reinterpret_cast<T*>(pattern.data());
      for (size_t i = 0; i < pattern.size() / sizeof(T); ++i)
        parts[i] = sdk::element_cast<T>(values(bits));
    });
  }
  for (int64_t done = 0; done < bytes; done += pattern_bytes) {
    copy_bytes(device, memory + done, device.context().devices.cpu(), pattern.data(),
               std::min(bytes - done, pattern_bytes));
  }
}

class Bench {
 public:
  explicit Bench(const Plan& plan)
      : device_(plan.device()), stream_(device_.add_stream(std::nullopt)) {
    const Call& call = plan.binding().call;
    for (const auto& layout : call.inputs) inputs_.push_back(layout ? scratch(*layout) : nullptr);
    for (const auto& layout : call.outputs) outputs_.push_back(scratch(layout.value()));
  }

  double seconds_for(const Plan& plan) {
    const ScopedBlock workspace(device_.memory(), plan.workspace_bytes(), nullptr);
    const Operands operands{inputs_.data(), outputs_.data(), plan.checks().scalars_or_zero().data(),
                            workspace.address()};
    const auto time_batch = [&](int64_t calls) {
      const double start = seconds_now();
      for (int64_t i = 0; i < calls; ++i)
        ignoring_bad_data([&] { plan.execute(operands, *stream_); });
      ignoring_bad_data([&] { stream_->synchronize(); });
      return (seconds_now() - start) / static_cast<double>(calls);
    };
    time_batch(1);
    const auto calls =
        static_cast<int64_t>(std::clamp(shortest_batch_seconds / time_batch(1), 1.0, 1000.0));
    double best = time_batch(calls);
    for (int batch = 1; batch < batch_count; ++batch) best = std::min(best, time_batch(calls));
    return best;
  }

 private:
  template <class Body>
  static void ignoring_bad_data(const Body& body) {
    try {
      body();
    } catch (const sdk::Error& error) {
      if (error.status() != OPRACK_DATA_ERROR) throw;
    }
  }

  void* scratch(const Layout& layout) {
    const ByteRange range = byte_range(layout);
    const ScopedBlock& block =
        blocks_.emplace_back(device_.memory(), range.size() + layout.alignment, nullptr);
    const auto unaligned =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(block.address())) - range.begin;
    char* first = static_cast<char*>(block.address()) - range.begin +
                  (sdk::round_up(unaligned, layout.alignment) - unaligned);
    fill(device_, first + range.begin, layout.dtype, range.size());
    return first;
  }

  Device& device_;
  const HeldStream stream_;
  std::list<ScopedBlock> blocks_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace

std::unique_ptr<Plan> fastest_of(std::vector<std::unique_ptr<Plan>> plans) {
  if (plans.size() == 1) return std::move(plans.front());
  Bench bench(*plans.front());
  size_t best = 0;
  double best_seconds = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    const double seconds = bench.seconds_for(*plans[i]);
    plans[i]->device().context().log.write(OPRACK_LOG_INFO, plans[i]->binding().schema().name, ": ",
                                           plans[i]->kernel_name(), " takes ", seconds * 1e6,
                                           " us");
    if (i == 0 || seconds < near_tie * best_seconds) {
      best = i;
      best_seconds = seconds;
    }
  }
  return std::move(plans[best]);
}

}  // namespace oprack::core
