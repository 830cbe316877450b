// Measures the processor's peak arithmetic rate or memory bandwidth for bench/run, and prints it.
//
//   bench_limits arithmetic THREADS     f32 operations a second
//   bench_limits memory THREADS BYTES   bytes a second, over a buffer of that size
#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <sys/mman.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace {

using Clock = std::chrono::steady_clock;

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;
using Words4 [[gnu::vector_size(16)]] = uint32_t;
using Words8 [[gnu::vector_size(32)]] = uint32_t;

thread_local volatile float sink;

// Twelve independent accumulators hide the latency of the FMA units.
constexpr int sums = 12;
constexpr int64_t rounds = 1 << 20;

template <class Vector>
[[gnu::always_inline]] inline double multiply_add() {
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  Vector sum[sums];
  for (int i = 0; i < sums; ++i) sum[i] = Vector{} + static_cast<float>(i);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& one : sum) one = one * 0.5F + 0.25F;
  }
  for (const Vector& one : sum) {
    for (int lane = 0; lane < lanes; ++lane) sink = one[lane];
  }
  return 2.0 * lanes * sums * rounds;
}

// Reading several streams at once keeps more cache misses in flight.
template <class Vector>
[[gnu::always_inline]] inline double read(const char* bytes, size_t count) {
  constexpr int lanes = sizeof(Vector) / sizeof(uint32_t);
  constexpr size_t streams = 4;
  const auto* vectors = reinterpret_cast<const Vector*>(bytes);
  const size_t length = count / sizeof(Vector) / streams;
  Vector seen{};
  for (size_t i = 0; i < length; ++i) {
    for (size_t stream = 0; stream < streams; ++stream) seen |= vectors[stream * length + i];
  }
  for (int lane = 0; lane < lanes; ++lane) sink = static_cast<float>(seen[lane]);
  return static_cast<double>(count);
}

double copy(char* bytes, size_t count) {
  std::memcpy(bytes, bytes + count / 2, count / 2);
  return static_cast<double>(count);
}

#ifdef __x86_64__
// Non-temporal stores overlap with loads, so the mix can beat pure reading or pure writing.
[[gnu::target("avx2")]] double read_and_stream(char* bytes, size_t count) {
  auto* vectors = reinterpret_cast<__m256i*>(bytes);
  const size_t length = count / (6 * sizeof(__m256i)) * 2;
  for (size_t i = 0; i < length; ++i) {
    _mm256_stream_si256(vectors + i, vectors[length + i] | vectors[2 * length + i]);
  }
  _mm_sfence();
  return static_cast<double>(count);
}
#endif

using MemoryLoop = double (*)(char*, size_t);

struct Loops {
  double (*multiply_add)();
  std::vector<MemoryLoop> memory;
};

Loops widest_loops() {
#ifdef __x86_64__
  struct Avx2 {
    [[gnu::target("avx2,fma")]] static double arithmetic() { return multiply_add<Floats8>(); }
    [[gnu::target("avx2")]] static double memory(char* at, size_t n) { return read<Words8>(at, n); }
  };
  struct Avx512 {
    [[gnu::target("avx512f")]] static double arithmetic() { return multiply_add<Floats16>(); }
  };
  const char* const variant = std::getenv("OPRACK_CPU_VARIANT");
  const auto allowed = [&](const char* name) {
    return !variant || std::strcmp(variant, name) == 0;
  };
  if (allowed("avx512") && __builtin_cpu_supports("avx512f")) {
    return {Avx512::arithmetic, {Avx2::memory, copy, read_and_stream}};
  }
  if (allowed("avx2") && __builtin_cpu_supports("avx2"))
    return {Avx2::arithmetic, {Avx2::memory, copy, read_and_stream}};
#endif
  return {[] { return multiply_add<Floats4>(); },
          {[](char* at, size_t n) { return read<Words4>(at, n); }, copy}};
}

// Runs `work` on all threads at once and returns the best rate. `work` returns the amount it did.
double best_rate(int threads, const std::function<double(int)>& work) {
  constexpr auto long_enough = std::chrono::milliseconds(70);
  constexpr auto shortest_sample = std::chrono::milliseconds(3);
  const auto begin = Clock::now();
  auto start = begin;
  std::vector<double> done(threads);
  double best = 0;
  int samples = 0;
  bool finished = false;
  std::barrier sample_ends(threads, [&]() noexcept {
    const auto now = Clock::now();
    double total = 0;
    for (const double part : done) total += part;
    best = std::max(best, total / std::chrono::duration<double>(now - start).count());
    start = now;
    finished = ++samples >= 3 && now - begin > long_enough;
  });
  std::vector<std::jthread> team;
  team.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      while (!finished) {
        double amount = work(thread);
        while (Clock::now() - start < shortest_sample) amount += work(thread);
        done[thread] = amount;
        sample_ends.arrive_and_wait();
      }
    });
  }
  team.clear();
  return best;
}

double memory_rate(int threads, size_t bytes) {
  constexpr size_t page = 4096;
  constexpr size_t huge_page = 2 << 20;
  const size_t share = (bytes / threads + page - 1) / page * page;
  const size_t size = (share * threads + huge_page - 1) / huge_page * huge_page;
  const std::unique_ptr<char, void (*)(void*)> buffer(
      static_cast<char*>(std::aligned_alloc(huge_page, size)), std::free);
  if (!buffer) throw std::bad_alloc();
  madvise(buffer.get(), size, MADV_HUGEPAGE);
  std::memset(buffer.get(), 1, size);
  double best = 0;
  for (const MemoryLoop loop : widest_loops().memory) {
    const auto work = [&](int thread) { return loop(buffer.get() + thread * share, share); };
    best = std::max(best, best_rate(threads, work));
  }
  return best;
}

}  // namespace

int main(int count, char** words) {
  try {
    const std::string job = count > 1 ? words[1] : "";
    if (job == "arithmetic" && count == 3) {
      const Loops loops = widest_loops();
      std::printf("%g\n",
                  best_rate(std::stoi(words[2]), [&](int) { return loops.multiply_add(); }));
    } else if (job == "memory" && count == 4) {
      std::printf("%g\n", memory_rate(std::stoi(words[2]), std::stoull(words[3])));
    } else {
      std::fprintf(stderr, "usage: %s arithmetic THREADS | memory THREADS BYTES\n", words[0]);
      return 2;
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
