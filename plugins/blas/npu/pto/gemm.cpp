// Plans gemm for the cube cores. First the vector cores split the factors into f32 planes, then the
// cube cores multiply the planes, and last the vector cores apply alpha, beta and c.
#include "npu/pto/passes.hpp"
#include "ops/problem.hpp"

namespace oprack::blas {
namespace {

using namespace sdk;
using ascend::Array;
using pto::Value;

enum Plane { re, im, minus_im };
enum FinishScalar { alpha, beta };  // the scalars of the last pass

Value real_part(const Value* z) { return {z->re}; }
Value imaginary_part(const Value* z) { return {z->im}; }
Value minus_imaginary_part(const Value* z) { return {-z->im}; }
Value from_parts(const Value* parts) { return {parts[0].re, parts[1].re}; }
Value sum_of(const Value* terms) { return terms[0] + terms[1]; }

Value zero_like(const Value& x) {
  const pto::Lanes zero = x.re.constant(0);
  return {zero, x.is_complex() ? zero : pto::Lanes()};
}

// Scales by the launch's scalar. A scalar of 0 gives 0, even for NaN.
Value term(const Value* x) {
  return pto::choose(
      x->re, 0, 0, [&] { return zero_like(*x); }, [&] { return pto::scaled(*x, 0); });
}

Value nothing(const Value* x) { return zero_like(*x); }

// Splits a factor into planes whose last axis is k. A broadcast matrix is split only once.
class Planes {
 public:
  Planes() = default;
  Planes(const Request& request, const Layout& operand, bool transposes, bool conjugates,
         int32_t count) {
    Layout from = transposes ? transposed(Array{operand}) : operand;
    for (int axis = 0; axis < from.rank - 2; ++axis) {
      if (from.strides[axis] == 0) from.shape[axis] = 1;
    }
    layout_ = packed_layout(OPRACK_F32, shape_of(from));
    Program program;
    const Program::Value z = program.input(from);
    for (int32_t plane = re; plane < count; ++plane) {
      program.output(layout_, plane == re ? pto::step<real_part>(program, {z}, OPRACK_F32)
                              : (plane == im) != conjugates
                                  ? pto::step<imaginary_part>(program, {z}, OPRACK_F32)
                                  : pto::step<minus_imaginary_part>(program, {z}, OPRACK_F32));
    }
    pass_ = Pass(request, program);
  }

  int64_t bytes() const { return 4 * element_count(layout_); }

  Walk along_batch_of(const Layout& out) const {
    Layout spread = layout_;
    for (int axis = 0; axis < out.rank - 2; ++axis) {
      if (std::exchange(spread.shape[axis], out.shape[axis]) == 1) spread.strides[axis] = 0;
    }
    const Layout* const operands[] = {&spread};
    return pto::walk_of(make_loop(operands, out.rank - 2, LoopOrder::row_major), 0, 4);
  }

  void split(void* stream, Global operand, const Global* planes) const {
    pass_.launch(stream, &operand, planes);
  }

 private:
  Layout layout_{};
  Pass pass_;
};

class CubeGemm {
 public:
  explicit CubeGemm(const Request& request)
      : kernel_(&LoadedKernels::get(request, product_binary, "oprack_plane_products")),
        problem_(request),
        has_c_(request.has_input("c")) {
    if (problem_.k > most_product_depth) unsupported("it takes k up to ", most_product_depth);
    if (problem_.n > INT32_MAX / 4) unsupported("it takes n up to ", INT32_MAX / 4);
    if (problem_.k > 0) plan_product(request, problem_);
    plan_finish(request);
  }

  void operator()(ascend::Queue& queue, const ascend::Operands& operands) const {
    ProductArguments arguments = arguments_;
    for (Global& plane : std::span(arguments.left, arguments.left_count)) {
      plane = reserve(queue, left_.bytes());
    }
    for (Global& plane : std::span(arguments.right, arguments.right_count)) {
      plane = reserve(queue, right_.bytes());
    }
    const Global out = operands.outputs[0].address;
    Global addends[most_sums + 1];
    for (int32_t i = 0; i < arguments.sum_count; ++i) {
      addends[i] = arguments.sums[i] = reserve(queue, 4 * operands.outputs[0].count());
    }
    addends[arguments.sum_count] = has_c_ ? operands.input(problem_.c_input).address : out;
    if (queue.planning()) return;

    const oprack_scalar scalars[] = {queue.scalar(problem_.alpha_scalar),
                                     queue.scalar(problem_.beta_scalar)};
    if (arguments.tiles > 0 && !ascend::equals(scalars[alpha], 0)) {
      left_.split(queue.stream(), operands.input(problem_.a_input).address, arguments.left);
      right_.split(queue.stream(), operands.input(problem_.b_input).address, arguments.right);
      kernel_->launch(queue.stream(), arguments.tiles, arguments);
    }
    finish_.launch(queue.stream(), addends, &out, scalars);
  }

 private:
  void plan_product(const Request& request, const GemmProblem& problem) {
    const bool has_left_im = is_complex_dtype(problem.a.dtype);
    const bool has_right_im = is_complex_dtype(problem.b.dtype);
    ProductArguments& made = arguments_;
    // The cube can only accumulate, so the real part's term -im(a) im(b) needs a negated plane.
    made.left_count = has_left_im ? 2 : 1;
    made.right_count = has_right_im ? 1 + made.left_count : 1;
    made.sum_count = has_left_im || has_right_im ? 2 : 1;
    made.terms[made.term_count++] = {re, re, re};
    if (has_right_im) made.terms[made.term_count++] = {re, im, im};
    if (has_left_im) made.terms[made.term_count++] = {im, re, im};
    if (has_left_im && has_right_im) made.terms[made.term_count++] = {im, minus_im, re};

    const auto is_plain = [&](const char* op) {
      return request.choice<Transpose>(op) == Transpose::none;
    };
    left_ = Planes(request, request.input("a"), !is_plain("trans_a"), problem.a.conjugate,
                   made.left_count);
    right_ = Planes(request, request.input("b"), is_plain("trans_b"), problem.b.conjugate,
                    made.right_count);
    made.left_batch = left_.along_batch_of(request.output());
    made.right_batch = right_.along_batch_of(request.output());
    made.m = problem.m;
    made.n = problem.n;
    made.k = problem.k;
    made.row_tiles = ceil_div(problem.m, product_side);
    made.column_tiles = ceil_div(problem.n, product_side);
    made.tiles = problem.batch.count() * made.row_tiles * made.column_tiles;
  }

  // Plans the last pass, whose inputs are the sums and then c. With neither, it writes zeros.
  void plan_finish(const Request& request) {
    const Layout& out = request.output();
    const oprack_dtype dtype = compute_dtype(out.dtype);
    Program program;
    Program::Value sums[most_sums];
    for (Program::Value& sum : std::span(sums, arguments_.sum_count)) {
      sum = program.input(packed_layout(OPRACK_F32, shape_of(out)));
    }
    const Program::Value c = program.input(has_c_ ? request.input("c") : out);
    const auto scaled = [&](Program::Value x, int32_t scalar) {
      return pto::step<term, 1>(program, {pto::converted(program, x, dtype)}, dtype, scalar);
    };
    Program::Value result{};
    if (arguments_.sum_count == 0) {
      result = has_c_ ? scaled(c, beta) : pto::step<nothing>(program, {c}, dtype);
    } else {
      result =
          scaled(arguments_.sum_count == 1 ? sums[re] : pto::step<from_parts>(program, sums, dtype),
                 alpha);
      if (has_c_) result = pto::step<sum_of>(program, {result, scaled(c, beta)}, dtype);
    }
    program.output(out, pto::converted(program, result, out.dtype));
    finish_ = Pass(request, program);
  }

  const pto::CoreKernel* kernel_;
  GemmProblem problem_;
  bool has_c_;
  ProductArguments arguments_{};
  Planes left_;
  Planes right_;
  Pass finish_;
};

struct Gemm : ascend::Kernel {
  static void supports(const Request& request) { require_single_precision(request.output()); }
  explicit Gemm(const Request& request) : Kernel(request, CubeGemm(request)) {}
};

OPRACK_STATE(LoadedKernels);
OPRACK_KERNEL(Gemm, .op = "blas.gemm", .name = "cube", .in_place = "c", .flags = 0);

}  // namespace
}  // namespace oprack::blas
