// Brings an existing operator to the new device: elementwise.add in f32.
#include <oprack/sdk/kernel.hpp>

namespace {

using namespace oprack::sdk;

class Add {
 public:
  explicit Add(const Request& request)
      : x_(request.input(0)), y_(request.input(1)), out_(request.output()) {
    if (out_.dtype != OPRACK_F32) unsupported("the toy has no ", out_.dtype);
  }

  // A real kernel would queue this on launch.stream().
  void launch(const Launch& launch) const {
    for (int64_t i = 0, count = element_count(out_); i < count; ++i) {
      launch.output<float>()[offset_of(out_, i)] =
          launch.input<float>(0)[offset_of(x_, i)] + launch.input<float>(1)[offset_of(y_, i)];
    }
  }

 private:
  Layout x_, y_, out_;
};

OPRACK_KERNEL(Add, .op = "elementwise.add", .in_place = "*");

}  // namespace
