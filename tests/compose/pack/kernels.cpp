// A kernel for an operator that is also a composite. Its result shows which of the two ran.
#include "oprack/sdk/operands.hpp"

namespace {

using namespace oprack::sdk;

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

OPRACK_KERNEL(Tuned, .op = "made.tuned");

}  // namespace
