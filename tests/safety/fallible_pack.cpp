// A pack whose start, plans, launches and tasks each fail when the test program says so.
#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/schema.hpp"

// Weak, since the tool that writes the manifest lacks it.
extern "C" [[gnu::weak, gnu::visibility("default")]] bool oprack_test_fails_kernel();

namespace {

using namespace oprack::sdk;

void fail_if_told() {
  if (oprack_test_fails_kernel()) fail(OPRACK_DEVICE_ERROR, "injected fault");
}

struct State {
  explicit State(Host) { fail_if_told(); }
  std::atomic<int64_t> plans = 0;
};
OPRACK_STATE(State);

OPRACK_OPERATOR(negate, schema) {
  schema.summary("-x, with a task for each element")
      .input({.name = "x", .dtypes = "f32", .axes = "n"})
      .output({.axes = "n"})
      .attribute({.name = "table_bytes",
                  .help = "The device memory that a plan keeps",
                  .kind = OPRACK_KIND_INTEGER,
                  .default_value = "256"})
      .attribute({.name = "shortages",
                  .help = "How many of a runtime's first plans run out of memory",
                  .kind = OPRACK_KIND_INTEGER,
                  .default_value = "0"});
}

class Negate {
 public:
  explicit Negate(const Request& request)
      : host_(request.host()),
        in_(request.input(0)),
        out_(request.output()),
        table_(host_.allocate(request.integer(0))) {
    fail_if_told();
    if (request.state<State>().plans++ < request.integer(1)) {
      fail(OPRACK_OUT_OF_MEMORY, "a vendor's library has no memory");
    }
  }
  uint64_t workspace_bytes() const { return 256; }

  void launch(const Launch& launch) const {
    fail_if_told();
    host_.parallel_for(element_count(in_), [&](int64_t i, int) {
      fail_if_told();
      launch.output<float>()[offset_of(out_, i)] = -launch.input<float>(0)[offset_of(in_, i)];
    });
  }

 private:
  Host host_;
  Layout in_;
  Layout out_;
  std::shared_ptr<void> table_;
};
OPRACK_KERNEL(Negate, .op = "fallible.negate");

}  // namespace
