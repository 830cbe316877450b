// Times the calls that are too short to time from Python. bench/run starts it, and reads its JSON.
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

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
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
  std::vector<double> planned_samples, bare_samples;
  for (int sample = 0; sample < 1001; ++sample) {
    planned_samples.push_back(seconds_per_call(1000, planned));
    bare_samples.push_back(seconds_per_call(1000, [&] { bare(&x, &y, &sum); }));
  }
  std::printf("{\"plan\": %g, \"bare\": %g}\n", median(planned_samples), median(bare_samples));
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
  const char* name;
  std::function<Call(const Gemm&)> make_call;
  std::vector<Call> calls = {};
  std::vector<std::vector<double>> samples = {};  // by case

  void prepare(const std::vector<Gemm>& cases) {
    samples.resize(cases.size());
    for (const Gemm& gemm : cases) {
      gemm.reset();
      calls.emplace_back(make_call(gemm))();
      if (!gemm.is_right_after_one_call()) {
        throw std::runtime_error(std::string(name) + " gave a wrong product");
      }
    }
  }

  void sample(const std::vector<Gemm>& cases) {
    // Each call multiplies c by beta, so a longer batch could overflow.
    constexpr int batch = 16;
    for (size_t i = 0; i < cases.size(); ++i) {
      for (int repeat = 0; repeat < 3; ++repeat) {
        cases[i].reset();
        samples[i].push_back(seconds_per_call(batch, calls[i]));
      }
    }
  }

  double geometric_mean() const {
    double sum = 0;
    for (const auto& of_case : samples) sum += std::log(median(of_case));
    return std::exp(sum / static_cast<double>(samples.size()));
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
  Contender contenders[] = {
      {"plan", [&](const Gemm& gemm) { return planned_call(runtime, gemm); }},
      {"one_shot", [&](const Gemm& gemm) { return one_shot_call(runtime, gemm); }},
      {"openblas", [&](const Gemm& gemm) { return peer_call(symbol, gemm); }}};
  for (Contender& contender : contenders) contender.prepare(cases);
  // Turns are short and many, so that a shared machine's changes of speed fall on all alike.
  for (int round = 0; round < 11; ++round) {
    // OpenBLAS's threads still spin. Waiting asleep would leave the core slow for the next turn.
    for (const auto end = Clock::now() + std::chrono::milliseconds(150); Clock::now() < end;) {
    }
    for (Contender& contender : contenders) contender.sample(cases);
  }
  const char* before = "{";
  for (const Contender& contender : contenders) {
    std::printf("%s\"%s\": %g", std::exchange(before, ", "), contender.name,
                contender.geometric_mean());
  }
  std::printf("}\n");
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
