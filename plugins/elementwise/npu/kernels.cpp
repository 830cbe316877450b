// The elementwise pack's kernels for the NPU.
#include "npu/binary.hpp"
#include "ops/chain.hpp"

namespace oprack::elementwise::npu {
namespace {

Array in_dtype(Queue& queue, const Array& x, oprack_dtype dtype) {
  return x.dtype == dtype ? x : load(queue, x, dtype);
}

template <BinaryOp op>
struct Arithmetic : PointwiseKernel {
  explicit Arithmetic(const Request& request)
      : PointwiseKernel(request, [](Queue& queue, const Array& out, const Arrays& inputs) {
          const Array x = in_dtype(queue, inputs[0], out.dtype);
          apply_binary(queue, op, out, x, in_dtype(queue, inputs[1], out.dtype));
        }) {}
};

Array term_of(Queue& queue, const Chain& chain, int index, const Array& input) {
  const Array x = in_dtype(queue, input, chain.compute_for(input.dtype));
  const Array term = in_dtype(queue, apply_unary(queue, chain.unary[index], x), chain.compute);
  const oprack_scalar factor = queue.scalar(index);
  if (equals(factor, 1)) return term;
  const Array scaled = term.address == input.address ? queue.temporary(term) : term;
  scale(queue, scaled, term, factor);
  return scaled;
}

struct Chained : PointwiseKernel {
  explicit Chained(const Request& request)
      : Chained(request, Chain(request, request.output().dtype)) {}

  Chained(const Request& request, const Chain& chain)
      : PointwiseKernel(request,
                        [chain](Queue& queue, const Array& out, const Arrays& inputs) {
                          Array left = term_of(queue, chain, 0, inputs[0]);
                          for (int i = 1; i < std::ssize(inputs); ++i) {
                            const bool is_last = i + 1 == std::ssize(inputs);
                            const Array joined = is_last ? out : queue.temporary(out);
                            const Queue::Scope scope(queue);
                            apply_binary(queue, chain.joins[i - 1], joined, left,
                                         term_of(queue, chain, i, inputs[i]));
                            left = joined;
                          }
                        },
                        {.result = chain.compute}) {}
};

// The core has already lined up the axes of a permutation.
void copy_or_cast(Queue& queue, const Operands& operands) {
  const Array& out = operands.outputs[0];
  const Array& x = operands.inputs[0];
  (out.dtype == x.dtype ? copy : convert)(queue, out, x);
}

void as_real(Queue& queue, const Operands& operands) {
  copy(queue, operands.outputs[0], pairs(operands.inputs[0]));
}

void as_complex(Queue& queue, const Operands& operands) {
  const Array parts = pairs(operands.outputs[0]);
  const Array& input = operands.inputs[0];
  const bool fits_f32 = input.dtype.bits <= 16 || input.dtype == OPRACK_F32;
  const oprack_dtype compute = fits_f32 && parts.dtype != OPRACK_F64 ? OPRACK_F32 : OPRACK_F64;
  for_each_block(queue, {parts, input}, {}, [&](const Arrays& block, int64_t) {
    const Array x = flat(load(queue, block[1], compute));
    store(queue, block[0], compute,
          [&](const Array& out) { scale(queue, flat(out), x, queue.scalar(0)); });
  });
}

template <void (*steps)(Queue&, const Operands&)>
struct Moving : Kernel {
  explicit Moving(const Request& request) : Kernel(request, steps) {}
};

#define NPU_KERNEL(name, Type, in_place) \
  OPRACK_KERNEL(Type, .op = "elementwise." name, .in_place_inputs = in_place, .flags = 0)

NPU_KERNEL("add", Arithmetic<BinaryOp::add>, 0b11);
NPU_KERNEL("sub", Arithmetic<BinaryOp::sub>, 0b11);
NPU_KERNEL("mul", Arithmetic<BinaryOp::mul>, 0b11);
NPU_KERNEL("div", Arithmetic<BinaryOp::div>, 0b11);
NPU_KERNEL("maximum", Arithmetic<BinaryOp::max>, 0b11);
NPU_KERNEL("minimum", Arithmetic<BinaryOp::min>, 0b11);
NPU_KERNEL("binary", Chained, 0b11);
NPU_KERNEL("trinary", Chained, 0b111);
NPU_KERNEL("permute", Moving<copy_or_cast>, 1);
NPU_KERNEL("cast", Moving<copy_or_cast>, 1);
NPU_KERNEL("as_complex", Moving<as_complex>, 0);
NPU_KERNEL("as_real", Moving<as_real>, 0);

}  // namespace
}  // namespace oprack::elementwise::npu
