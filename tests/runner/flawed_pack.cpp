// A pack with planted faults, which `oprack run --check` and `oprack doctor` must find.
#include <cmath>

#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/schema.hpp"

using namespace oprack::sdk;

OPRACK_OPERATOR(square, schema) {
  schema.summary("A matrix times itself")
      .input({"a", "Square matrices", "f32 f64", "n,n"})
      .output({.help = "The products", .axes = "n,n"});
}

OPRACK_OPERATOR(invert, schema) {
  schema.summary("The inverse of a 2x2 matrix, with no test for singularity")
      .input({"a", "One matrix", "f32 f64", "n,n"})
      .output({.help = "The inverse", .axes = "n,n"});
}

OPRACK_OPERATOR(twins, schema) {
  schema.summary("Two copies of a number")
      .input({"x", "One number", "f32", "1"})
      .output({.name = "first", .axes = "1"})
      .output({.name = "second", .axes = "1", .optional = true});
}

namespace {

template <bool needs_second>
class Twins {
 public:
  explicit Twins(const Request& request)
      : x_(request.input(0)),
        out_(request.output(0)),
        second_(request.has_output(1) ? request.output(1) : Layout{}) {}

  void launch(const Launch& launch) const {
    float* second = launch.output<float>(1);
    for (int64_t i = 0; i < element_count(out_); ++i) {
      const float x = launch.input<float>(0)[offset_of(x_, i)];
      launch.output<float>(0)[offset_of(out_, i)] = second || !needs_second ? x : 0;
      if (second) second[offset_of(second_, i)] = x;
    }
  }

 private:
  Layout x_;
  Layout out_;
  Layout second_;
};

template <bool drops_small_elements>
class Invert {
 public:
  explicit Invert(const Request& request) : dtype_(request.input(0).dtype) {
    const Layout& a = request.input(0);
    if (a.rank != 2 || extent(a, 0) != 2 || !is_packed(a) || !is_packed(request.output())) {
      unsupported("it takes one row-major 2x2 matrix");
    }
  }

  void launch(const Launch& launch) const {
    with_element_type<f32, f64>(dtype_, [&]<class T>(T) {
      const T* a = launch.input<T>(0);
      T* out = launch.output<T>();
      const volatile T diagonal = a[0] * a[3];  // volatile, so that no FMA makes a product exact
      const volatile T other = a[1] * a[2];
      const T determinant = diagonal - other;
      out[0] = a[3] / determinant;
      out[1] = -a[1] / determinant;
      out[2] = -a[2] / determinant;
      out[3] = a[0] / determinant;
      for (int i = 0; drops_small_elements && i < 4; ++i) {
        if (std::abs(out[i]) < 1e-20) out[i] = 0;
      }
    });
  }

 private:
  oprack_dtype dtype_;
};

enum class Flaw { none, drops_a_term, rounds_to_f16, skips_an_element, throws, declines };

template <Flaw flaw>
class Square {
 public:
  explicit Square(const Request& request) : a_(request.input(0)), out_(request.output()) {
    if (flaw == Flaw::declines) unsupported("it is on holiday");
  }

  void launch(const Launch& launch) const {
    if (flaw == Flaw::throws) throw std::runtime_error("it tripped");
    with_element_type<f32, f64>(a_.dtype,
                                [&]<class T>(T) { run(launch.input<T>(0), launch.output<T>()); });
  }

 private:
  template <class T>
  void run(const T* a, T* out) const {
    const int64_t n = extent(a_, -1);
    for (int64_t i = flaw == Flaw::skips_an_element; i < element_count(out_); ++i) {
      const T* matrix = a + offset_of(a_, i / (n * n), 2);
      const T* row = matrix + i / n % n * stride(a_, -2);
      const T* column = matrix + i % n * stride(a_, -1);
      T sum = 0;
      for (int64_t k = flaw == Flaw::drops_a_term; k < n; ++k) {
        sum += row[k * stride(a_, -1)] * column[k * stride(a_, -2)];
      }
      out[offset_of(out_, i)] = flaw == Flaw::rounds_to_f16 ? to_float(to_f16(sum)) : sum;
    }
  }

  Layout a_;
  Layout out_;
};

}  // namespace

OPRACK_KERNEL(Invert<false>, .op = "flawed.invert", .name = "cofactors", .priority = 1);
OPRACK_KERNEL(Invert<true>, .op = "flawed.invert", .name = "drops_small_elements");
OPRACK_KERNEL(Square<Flaw::none>, .op = "flawed.square", .name = "right", .priority = 1);
OPRACK_KERNEL(Square<Flaw::skips_an_element>, .op = "flawed.square", .name = "skips_an_element");
OPRACK_KERNEL(Square<Flaw::drops_a_term>, .op = "flawed.square", .name = "drops_a_term");
OPRACK_KERNEL(Square<Flaw::rounds_to_f16>, .op = "flawed.square", .name = "rounds_to_f16");
OPRACK_KERNEL(Square<Flaw::throws>, .op = "flawed.square", .name = "throws");
OPRACK_KERNEL(Square<Flaw::declines>, .op = "flawed.square", .name = "declines");
OPRACK_KERNEL(Twins<false>, .op = "flawed.twins", .name = "right", .priority = 1);
OPRACK_KERNEL(Twins<true>, .op = "flawed.twins", .name = "needs_second");
