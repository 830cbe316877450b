// Times the calls that are too short to time from Python. bench/run starts it, and reads its JSON:
// each contender's time in each round.
//
//   bench_small_calls overhead
//   bench_small_calls gemm OPENBLAS_LIBRARY CGEMM_SYMBOL
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <random>

#include "oprack/oprack.hpp"

namespace {

using namespace oprack;
using Complex = std::complex<float>;
using Clock = std::chrono::steady_clock;

template <class Call>
double seconds_per_call(int batch, const Call& call) {
  const auto start = Clock::now();
  for (int i = 0; i < batch; ++i) call();
  return std::chrono::duration<double>(Clock::now() - start).count() / batch;
}

using Rounds = std::vector<double>;

void print_json(std::initializer_list<std::pair<const char*, const Rounds*>> contenders) {
  const char* before = "{";
  for (const auto& [name, rounds] : contenders) {
    std::printf("%s\"%s\": [", std::exchange(before, ", "), name);
    for (size_t i = 0; i < rounds->size(); ++i)
      std::printf("%s%g", i > 0 ? ", " : "", (*rounds)[i]);
    std::printf("]");
  }
  std::printf("}\n");
}

void add_one_pair(const float* x, const float* y, float* sum) { *sum = *x + *y; }

void time_overhead(const Runtime& runtime) {
  const float x = 1;
  const float y = 2;
  float sum = 0;
  const Descriptor one(OPRACK_F32, {1});
  const Plan plan(Operation(runtime, "elementwise.add", {one, one}), runtime.device());
  const void* const inputs[] = {&x, &y};
  void* const outputs[] = {&sum};
  const auto planned = [&] {
    check(oprack_plan_execute(plan.handle(), inputs, outputs, nullptr, nullptr, nullptr));
  };
  planned();
  if (sum != x + y) throw std::runtime_error("the planned sum is wrong");

  auto* volatile bare = add_one_pair;
  Rounds planned_rounds, bare_rounds;
  for (int round = 0; round < 1001; ++round) {
    planned_rounds.push_back(seconds_per_call(1000, planned));
    bare_rounds.push_back(seconds_per_call(1000, [&] { bare(&x, &y, &sum); }));
  }
  print_json({{"plan", &planned_rounds}, {"bare", &bare_rounds}});
}

// A column-major factor, with op() as 0, 1 or 2 for N, T or C.
struct Factor {
  int op;
  Tensor values;

  Factor(Device cpu, int64_t rows, int64_t columns, std::mt19937& random)
      : op(static_cast<int>(random() % 3)) {
    if (op != 0) std::swap(rows, columns);
    values = uniform(cpu, OPRACK_C64, {columns, rows}, random(), -1, 1).permute({1, 0});
  }
  int64_t leading() const { return values.shape()[0]; }
  const char* op_name() const { return std::array{"N", "T", "C"}[op]; }
  std::complex<double> at(int64_t row, int64_t column) const {
    if (op != 0) std::swap(row, column);
    const Complex value = values.data<Complex>()[row + column * leading()];
    return op == 2 ? std::conj(value) : value;
  }
};

Complex random_scalar(std::mt19937& random) {
  const auto part = [&] { return static_cast<float>(random() % 4001) / 1000 - 2; };
  const float real = part();
  return {real, random() % 2 == 0 ? 0 : part()};
}

int64_t random_extent(std::mt19937& random) { return static_cast<int64_t>(random() % 64) + 1; }

// c = alpha op(a) op(b) + beta c, in place.
struct Gemm {
  int64_t m, n, k;
  Complex alpha, beta;
  Factor a, b;
  Tensor c;
  std::vector<Complex> first_c;

  Gemm(Device cpu, std::mt19937& random)
      : m(random_extent(random)),
        n(random_extent(random)),
        k(random_extent(random)),
        alpha(random_scalar(random)),
        beta(random_scalar(random)),
        a(cpu, m, k, random),
        b(cpu, k, n, random),
        c(uniform(cpu, OPRACK_C64, {n, m}, random(), -1, 1).permute({1, 0})),
        first_c(c.data<Complex>(), c.data<Complex>() + m * n) {}

  std::vector<Attribute> attributes() const {
    return {{"alpha", alpha}, {"beta", beta}, {"trans_a", a.op_name()}, {"trans_b", b.op_name()}};
  }
  void reset() const { std::ranges::copy(first_c, c.data<Complex>()); }

  bool is_right_after_one_call() const {
    for (int64_t i = 0; i < m * n; ++i) {
      std::complex<double> want = 0;
      for (int64_t inner = 0; inner < k; ++inner) want += a.at(i % m, inner) * b.at(inner, i / m);
      want = want * std::complex<double>(alpha) + std::complex<double>(beta * first_c[i]);
      const double error = std::abs(std::complex<double>(c.data<Complex>()[i]) - want);
      if (!(error <= 1e-3 * (1 + std::abs(want)))) return false;
    }
    return true;
  }
};

using Call = std::function<void()>;

Call planned_call(const Runtime& runtime, const Gemm& gemm) {
  const auto plan =
      std::make_shared<Plan>(Operation(runtime, "blas.gemm", {gemm.a.values, gemm.b.values, gemm.c},
                                       {gemm.c}, gemm.attributes()),
                             runtime.device());
  const Tensor workspace(runtime.device(), OPRACK_U8,
                         {static_cast<int64_t>(plan->workspace_bytes())});
  const std::array<const void*, 3> inputs{gemm.a.values.data(), gemm.b.values.data(),
                                          gemm.c.data()};
  return [plan, workspace, inputs, output = gemm.c.data(), scratch = workspace.data()] {
    check(oprack_plan_execute(plan->handle(), inputs.data(), &output, nullptr, scratch, nullptr));
  };
}

Call one_shot_call(const Runtime& runtime, const Gemm& gemm) {
  return [&runtime, &gemm, attributes = gemm.attributes()] {
    const oprack_tensor* inputs[] = {gemm.a.values.handle(), gemm.b.values.handle(),
                                     gemm.c.handle()};
    oprack_tensor* output = gemm.c.handle();
    check(oprack_invoke(runtime.handle(), "blas.gemm", inputs, 3, &output, 1, attributes.data(),
                        static_cast<int32_t>(attributes.size()), nullptr));
  };
}

template <class Int>
Call cblas_call(void* symbol, const Gemm& gemm) {
  using Cgemm = void(int, int, int, Int, Int, Int, const void*, const void*, Int, const void*, Int,
                     const void*, void*, Int);
  constexpr int column_major = 102;
  constexpr int no_transpose = 111;
  return [cgemm = reinterpret_cast<Cgemm*>(symbol), &gemm, a = gemm.a.values.data(),
          b = gemm.b.values.data(), c = gemm.c.data(), lda = gemm.a.leading(),
          ldb = gemm.b.leading()] {
    cgemm(column_major, no_transpose + gemm.a.op, no_transpose + gemm.b.op, gemm.m, gemm.n, gemm.k,
          &gemm.alpha, a, lda, b, ldb, &gemm.beta, c, gemm.m);
  };
}

struct Contender {
  std::vector<Call> calls;  // by case
  Rounds rounds;

  Contender(const std::string& name, const std::vector<Gemm>& cases,
            const std::function<Call(const Gemm&)>& make_call) {
    for (const Gemm& gemm : cases) {
      gemm.reset();
      calls.emplace_back(make_call(gemm))();
      if (!gemm.is_right_after_one_call()) throw std::runtime_error(name + " gave a wrong product");
    }
  }

  // Records the geometric mean of the cases' median times.
  void take_turn(const std::vector<Gemm>& cases) {
    // Each call multiplies c by beta, so a longer batch could overflow.
    constexpr int batch = 16;
    double sum = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
      std::array<double, 3> samples{};
      for (double& sample : samples) {
        cases[i].reset();
        sample = seconds_per_call(batch, calls[i]);
      }
      std::ranges::sort(samples);
      sum += std::log(samples[1]);
    }
    rounds.push_back(std::exp(sum / static_cast<double>(cases.size())));
  }
};

void time_gemms(const Runtime& runtime, const char* library, const std::string& symbol_name) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* const symbol = handle ? dlsym(handle, symbol_name.c_str()) : nullptr;
  if (!symbol) throw std::runtime_error(dlerror());
  const auto peer_call = symbol_name.ends_with("64_") ? cblas_call<int64_t> : cblas_call<int32_t>;

  std::mt19937 random(1);
  std::vector<Gemm> cases;
  while (cases.size() < 100) cases.emplace_back(runtime.device(), random);
  Contender plan("a plan", cases, [&](const Gemm& gemm) { return planned_call(runtime, gemm); });
  Contender one_shot("a one-shot call", cases,
                     [&](const Gemm& gemm) { return one_shot_call(runtime, gemm); });
  Contender openblas("OpenBLAS", cases, [&](const Gemm& gemm) { return peer_call(symbol, gemm); });
  for (int round = 0; round < 25; ++round) {
    // Wait until OpenBLAS's idle threads stop spinning. This busy-waits, because sleeping would
    // leave the core slow for the next turn.
    for (const auto end = Clock::now() + std::chrono::milliseconds(25); Clock::now() < end;) {
    }
    for (Contender* contender : {&plan, &one_shot, &openblas}) contender->take_turn(cases);
  }
  print_json(
      {{"plan", &plan.rounds}, {"one_shot", &one_shot.rounds}, {"openblas", &openblas.rounds}});
}

}  // namespace

int main(int count, char** words) {
  try {
    const std::string_view job = count > 1 ? words[1] : "";
    if (job == "overhead" && count == 2) {
      time_overhead(Runtime());
    } else if (job == "gemm" && count == 4) {
      time_gemms(Runtime(), words[2], words[3]);
    } else {
      std::fprintf(stderr, "usage: %s overhead | gemm OPENBLAS_LIBRARY CGEMM_SYMBOL\n", words[0]);
      return 2;
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
