// The kernel for Ascend NPUs. It computes the same formula by calling CANN's operators.
#include <oprack/sdk/ascend.hpp>

namespace {

using namespace oprack::sdk;
using namespace oprack::sdk::ascend;

void softsign(Queue& queue, const Array& out, const Arrays& inputs) {
  const Array divisor = queue.map("Abs", inputs[0]);
  add(queue, divisor, divisor, queue.constant(out.dtype, whole(1)));
  queue.call("Div", inputs[0], divisor, out);
}

struct Softsign : PointwiseKernel {
  explicit Softsign(const Request& request) : PointwiseKernel(request, softsign) {}
};

OPRACK_KERNEL(Softsign, .op = "mypack.softsign", .in_place = "x", .flags = 0);

}  // namespace
