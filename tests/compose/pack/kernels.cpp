// The kernels that meet composites and optional outputs.
#include "oprack/sdk/nested.hpp"
#include "oprack/sdk/operands.hpp"

namespace {

using namespace oprack::sdk;

// Its operator is also a composite. Its result shows which of the two ran.
class Tuned {
 public:
  explicit Tuned(const Request& request) : out_(request, "out") {
    if (element_count(out_.layout()) > 4) unsupported("it takes up to 4 elements");
  }

  void launch(const Launch& launch) const {
    for (int64_t i = 0; i < element_count(out_.layout()); ++i) {
      out_.data(launch)[offset_of(out_.layout(), i)] = -1;
    }
  }

 private:
  Out<float> out_;
};

struct Nesting {
  explicit Nesting(const Request& request)
      : inner(request, "made.tuned", {&request.input(0)}, {&request.output()}) {}
  void launch(const Launch& launch) const {
    inner.launch(launch, {launch.input(0)}, {launch.output()});
  }

  NestedPlan inner;
};

// For one element.
struct Pair {
  explicit Pair(const Request& /*request*/) {}
  static void launch(const Launch& launch) {
    *launch.output<float>(0) = *launch.output<float>(1) = 5;
  }
};

OPRACK_KERNEL(Tuned, .op = "made.tuned");
OPRACK_KERNEL(Nesting, .op = "made.nesting");
OPRACK_KERNEL(Pair, .op = "made.pair");

}  // namespace
