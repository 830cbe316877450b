// A kernel for another pack's operator: blas.gemm on batches of tiny square matrices.
// With the size known at compile time, a product is straight-line code.
#include <oprack/sdk/operands.hpp>

namespace {

using namespace oprack::sdk;

template <int n>
void multiply(const float* x, const float* y, float* __restrict out, float scale, int64_t count) {
  for (; count > 0; --count, x += n * n, y += n * n, out += n * n) {
    for (int i = 0; i < n; ++i) {
      float row[n] = {};
      for (int k = 0; k < n; ++k) {
        for (int j = 0; j < n; ++j) row[j] += x[i * n + k] * y[k * n + j];
      }
      for (int j = 0; j < n; ++j) out[i * n + j] = scale * row[j];
    }
  }
}

class TinyGemm {
 public:
  // What it declines goes to the blas pack's own kernels.
  static void supports(const Request& request) {
    if (request.has_input("c") || request.integer("trans_a") != 0 ||
        request.integer("trans_b") != 0) {
      unsupported("it takes no c and no transposes");
    }
    const int64_t n = extent(request.output(), -1);
    if (n < 2 || n > 5) unsupported("it takes sizes from 2 to 5");
    for (const Layout* matrix : {&request.input("a"), &request.input("b"), &request.output()}) {
      if (matrix->dtype != OPRACK_F32 || !is_packed(*matrix) || extent(*matrix, -2) != n ||
          extent(*matrix, -1) != n) {
        unsupported("it takes only square, row-major f32 matrices");
      }
    }
  }

  explicit TinyGemm(const Request& request)
      : host_(request.host()),
        a_(request, "a"),
        b_(request, "b"),
        out_(request, "out"),
        alpha_(request, "alpha"),
        n_(extent(request.output(), -1)),
        count_(element_count(request.output(), 2)) {}

  void launch(const Launch& launch) const {
    constexpr int64_t per_task = 4096;
    constexpr decltype(&multiply<2>) by_size[] = {multiply<2>, multiply<3>, multiply<4>,
                                                  multiply<5>};
    const auto scale = static_cast<float>(alpha_.value(launch).real);
    host_.parallel_for(ceil_div(count_, per_task), [&](int64_t task, int /*worker*/) {
      const int64_t count = std::min(per_task, count_ - task * per_task);
      const int64_t start = task * per_task * n_ * n_;
      float* out = out_.data(launch) + start;
      if (scale == 0) {  // as in BLAS, the factors are then not read
        std::fill_n(out, count * n_ * n_, 0.0F);
      } else {
        by_size[n_ - 2](a_.data(launch) + start, b_.data(launch) + start, out, scale, count);
      }
    });
  }

 private:
  Host host_;
  In<float> a_, b_;
  Out<float> out_;
  LaunchScalar alpha_;
  int64_t n_;
  int64_t count_;
};

OPRACK_KERNEL(TinyGemm, .op = "blas.gemm", .name = "tiny");

}  // namespace
