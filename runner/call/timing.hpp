// Times the launches of a prepared call or graph.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <vector>

#include "oprack/oprack.hpp"

namespace oprack::runner {

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Times launches by the host's clock on the CPU, and by the device's events elsewhere.
template <class Prepared>
class Stopwatch {
 public:
  Stopwatch(const Prepared& call, Device device)
      : call_(call), is_cpu_(device.is_cpu()), start_(device), end_(device) {}

  double seconds_for(int64_t launches) const {
    if (!is_cpu_) start_.record(call_.stream());
    const double start = now();
    for (int64_t i = 0; i < launches; ++i) call_.launch();
    if (is_cpu_) return now() - start;
    end_.record(call_.stream());
    return end_.seconds_since(start_);
  }

  // Batches enough launches that reading the clock costs at most a few percent of a sample.
  int64_t choose_batch() const {
    constexpr int64_t largest_batch = 4096;
    const double shortest_sample = is_cpu_ ? 5e-6 : 200e-6;
    int64_t batch = 1;
    // One slow sample may be an interruption, so the batch doubles until three samples are long.
    for (int long_samples = 0; long_samples < 3 && batch < largest_batch;) {
      const double seconds = seconds_for(batch);
      long_samples = seconds < shortest_sample ? 0 : long_samples + 1;
      if (long_samples == 0) batch *= 2;
    }
    return batch;
  }

 private:
  const Prepared& call_;
  bool is_cpu_;
  Event start_;
  Event end_;
};

struct Timing {
  int64_t batch = 1;
  std::vector<double> samples;  // seconds a call, sorted

  double median() const {
    return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  }
  double p99() const { return samples[(samples.size() * 99 + 99) / 100 - 1]; }
};

inline constexpr size_t most_samples = 1'000'000;

template <class Prepared>
Timing measure(const Prepared& call, Device device, double seconds,
               std::optional<uint64_t> repeats) {
  constexpr size_t fewest_samples = 5;
  const Stopwatch<Prepared> stopwatch(call, device);
  const double warm_at = now() + seconds / 10;
  do {
    call.launch();
    call.stream().synchronize();
  } while (now() < warm_at);

  Timing timing{stopwatch.choose_batch(), {}};
  const double deadline = now() + seconds;
  while (timing.samples.size() < repeats.value_or(fewest_samples) ||
         (!repeats && now() < deadline && timing.samples.size() < most_samples)) {
    timing.samples.push_back(stopwatch.seconds_for(timing.batch) / timing.batch);
  }
  call.stream().synchronize();
  std::ranges::sort(timing.samples);
  return timing;
}

}  // namespace oprack::runner
