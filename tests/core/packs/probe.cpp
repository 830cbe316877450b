// Operators that exercise the core rather than compute anything of use.
#include <algorithm>
#include <chrono>
#include <thread>

#include "oprack/sdk/nested.hpp"
#include "oprack/sdk/schema.hpp"

namespace {

using namespace oprack::sdk;

// Counts this runtime's plans, so that a test can see the cache at work.
struct State {
  explicit State(Host host) {
    if (const char* reason = host.setting("probe.refuse")) fail(OPRACK_PACK_ERROR, reason);
  }
  std::atomic<int64_t> plans = 0;
};
OPRACK_STATE(State);

OPRACK_OPERATOR(scale, schema) {
  schema.summary("factor * x + offset; a negative x is a data error")
      .version(2)
      .input({.name = "x", .dtypes = "f32", .axes = "n"})
      .output({.axes = "n"})
      .attribute({.name = "factor",
                  .kind = OPRACK_KIND_COMPLEX,
                  .default_value = "1",
                  .at_launch = true,
                  .like_output = true})
      .attribute({.name = "offset", .default_value = "0", .since_version = 2})
      .data_error("element {} is negative");
}

enum class Way { slow, quick };

// The slow way has priority, needs a workspace, and predates `offset`.
template <Way way>
class Scale {
 public:
  explicit Scale(const Request& request)
      : in_(request.input(0)),
        out_(request.output()),
        offset_(way == Way::slow ? 0 : request.number(1).real) {}
  uint64_t workspace_bytes() const { return way == Way::slow ? 1000 : 0; }

  void launch(const Launch& launch) const {
    if (way == Way::slow) {
      std::fill_n(launch.workspace<char>(), workspace_bytes(), 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    for (int64_t i = element_count(in_) - 1; i >= 0; --i) {
      const float x = launch.input<float>(0)[offset_of(in_, i)];
      if (x < 0) launch.report_data_error(i);
      launch.output<float>()[offset_of(out_, i)] =
          static_cast<float>(launch.scalar(0).real * x + offset_);
    }
  }

 private:
  Layout in_;
  Layout out_;
  double offset_;
};
OPRACK_KERNEL(Scale<Way::slow>, .op = "probe.scale", .name = "slow", .priority = 1,
              .in_place_inputs = 1);
OPRACK_KERNEL(Scale<Way::quick>, .op = "probe.scale", .name = "quick", .in_place_inputs = 1,
              .schema_version = 2);

OPRACK_OPERATOR(forward, schema) {
  schema.summary("Calls the named operator on x")
      .input({.name = "x", .axes = "n"})
      .output({.axes = "n"})
      .attribute({.name = "op", .kind = OPRACK_KIND_STRING, .default_value = "probe.forward"})
      .data_error("the inner operator refused element {}");
}

class Forward {
 public:
  explicit Forward(const Request& request)
      : inner_(request, request.text(0).data(), {&request.input(0)}, {&request.output()}) {}
  uint64_t workspace_bytes() const { return inner_.workspace_bytes(); }
  void launch(const Launch& launch) const {
    inner_.launch(launch, {launch.input(0)}, {launch.output()}, launch.workspace());
  }

 private:
  NestedPlan inner_;
};
OPRACK_KERNEL(Forward, .op = "probe.forward");

void one_per_task(const Arguments& arguments, Outputs outputs) {
  outputs[0]->shape[0] = arguments.integer(0);
}

OPRACK_OPERATOR(tasks, schema) {
  schema.summary("Runs tasks; each writes its worker's number")
      .output({.dtype = "i64", .axes = "*"})
      .attribute({.name = "count", .kind = OPRACK_KIND_INTEGER})
      .attribute({.name = "throw_at", .kind = OPRACK_KIND_INTEGER, .default_value = "-1"})
      .attribute({.name = "meet",
                  .kind = OPRACK_KIND_ENUM,
                  .default_value = "no",
                  .choices = "no yes|true"})
      .infer<one_per_task>();
}

class Tasks {
 public:
  explicit Tasks(const Request& request)
      : host_(request.host()),
        count_(request.integer(0)),
        throw_at_(request.integer(1)),
        meet_(request.integer(2) != 0) {}

  void launch(const Launch& launch) const {
    std::atomic<int64_t> arrived = 0;
    host_.parallel_for(count_, [&](int64_t index, int worker) {
      // Waiting, for a while, until all have arrived puts each task on a thread of its own.
      ++arrived;
      for (int tries = 0; meet_ && arrived < count_ && tries < 20'000; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      if (index == throw_at_) throw std::out_of_range("the task gave up");
      launch.output<int64_t>()[index] = worker;
    });
  }

 private:
  Host host_;
  int64_t count_;
  int64_t throw_at_;
  bool meet_;
};
OPRACK_KERNEL(Tasks, .op = "probe.tasks");

OPRACK_OPERATOR(plan_number, schema) {
  schema.summary("How many plans of it came before this one")
      .input({.name = "x", .axes = nullptr, .optional = true})
      .output({.dtype = "i64"})
      .attribute({.name = "list", .kind = OPRACK_KIND_INTEGER_LIST, .optional = true})
      .attribute({.name = "gain", .default_value = "1", .at_launch = true});
}

class PlanNumber {
 public:
  explicit PlanNumber(const Request& request) : number_(request.state<State>().plans++) {}
  void launch(const Launch& launch) const { *launch.output<int64_t>() = number_; }

 private:
  int64_t number_;
};
OPRACK_KERNEL(PlanNumber, .op = "probe.plan_number");

// A rival to another pack's kernel.
class Rival {
 public:
  explicit Rival(const Request&) {}
  void launch(const Launch& launch) const { *launch.output<int32_t>() = 99; }
};
OPRACK_KERNEL(Rival, .op = "answer.get", .name = "rival", .priority = 100);

}  // namespace
