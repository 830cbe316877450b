// Operators of the probe pack that exercise the SDK's helpers, and the accounting of plans.
#include <numeric>
#include <optional>
#include <vector>

#include "oprack/sdk/nested.hpp"
#include "oprack/sdk/rows.hpp"
#include "oprack/sdk/schema.hpp"

namespace {

using namespace oprack::sdk;

OPRACK_OPERATOR(reverse, schema) {
  schema.summary("Reverses each row of x times gain, and sums each row of x")
      .input({.name = "unused", .axes = "n", .optional = true})
      .input({.name = "x", .axes = "n"})
      .output({.name = "sums", .axes = ""})
      .output({.name = "y", .axes = "n"})
      .attribute({.name = "mistake", .kind = OPRACK_KIND_STRING, .default_value = "none"})
      .attribute({.name = "ignored", .default_value = "7", .at_launch = true})
      .attribute({.name = "gain", .default_value = "1", .at_launch = true});
}

template <class T>
class Reverse {
 public:
  explicit Reverse(const Request& request)
      : x_(request, "x"),
        y_(request, "y"),
        sums_(request, "sums"),
        gain_(request, "gain"),
        rows_(request, x_.layout(), extent(x_.layout(), -1)) {
    const std::string_view mistake = request.text("mistake");
    if (mistake == "position") request.input(0);
    if (mistake == "past the end") request.input(2);
    if (mistake == "absent") request.input("unused");
    if (mistake == "misspelt") request.input("z");
    if (mistake == "scalar") request.number("gain");
    if (mistake == "not a scalar") request.scalar_index("mistake");
  }
  uint64_t workspace_bytes() const { return rows_.workspace_bytes(); }

  void launch(const Launch& launch) const {
    const auto gain = static_cast<T>(gain_.value(launch).real);
    rows_.for_each(launch, [&](RowIndex row, T* copy) {
      const Row<const T> x = x_.row(launch, row);
      for (int64_t i = 0; i < x.size; ++i) copy[i] = x[i];
      for (int64_t i = 0; i < x.size; ++i) y_.row(launch, row)[i] = gain * copy[x.size - 1 - i];
      sums_.row(launch, row)[0] = std::accumulate(copy, copy + x.size, T{});
    });
  }

 private:
  In<T> x_;
  Out<T> y_;
  Out<T> sums_;
  LaunchScalar gain_;
  RowLoop<T> rows_;
};
OPRACK_KERNEL(Reverse<float>, .op = "probe.reverse", .in_place = "y=x");

OPRACK_OPERATOR(table, schema) {
  schema.summary("Keeps a table in its plan, and gives the number of plans that the process made")
      .input({.name = "x", .axes = nullptr})
      .output({.dtype = "i64"})
      .attribute({.name = "bytes", .kind = OPRACK_KIND_INTEGER})
      .attribute({.name = "home", .kind = OPRACK_KIND_STRING, .default_value = "device"});
}

class Table {
 public:
  explicit Table(const Request& request) {
    const int64_t bytes = request.integer("bytes");
    const std::string_view home = request.text("home");
    if (home == "guarded") allocate_undisturbed(request.host(), bytes);
    request.host().allocate(bytes);  // a temporary, which the plan does not keep
    if (home == "device") on_device_ = request.host().allocate(bytes);
    if (home == "member") member_.assign(bytes, 1);
    if (home == "nested") {
      inner_.emplace(NestedPlan(request, "probe.table", {&request.input("x")}, {&request.output()},
                                {attribute("bytes", std::to_string(bytes).c_str())}));
    }
  }
  ~Table() { ++destroyed_count; }

  uint64_t held_bytes() const { return member_.size(); }
  void launch(const Launch& launch) const { *launch.output<int64_t>() = number_; }

 private:
  // Stands for a kernel that allocates under a lock which its destructor takes too.
  static void allocate_undisturbed(const Host& host, int64_t bytes) {
    const int64_t before = destroyed_count;
    try {
      host.allocate(bytes);
    } catch (const Error&) {
      if (destroyed_count == before) throw;
      fail(OPRACK_PACK_ERROR, "a plan was destroyed during an allocation");
    }
  }

  static inline std::atomic<int64_t> plan_count = 0;
  static inline std::atomic<int64_t> destroyed_count = 0;

  int64_t number_ = plan_count++;
  std::shared_ptr<void> on_device_;
  std::vector<char> member_;
  std::optional<NestedPlan> inner_;
};
OPRACK_KERNEL(Table, .op = "probe.table");

OPRACK_OPERATOR(third, schema) {
  schema.summary("1 / 3, as computed while planning").output({.dtype = "f64"});
}

class Third {
 public:
  explicit Third(const Request&) {
    const volatile double three = 3;
    third_ = 1 / three;
  }
  void launch(const Launch& launch) const { *launch.output<double>() = third_; }

 private:
  double third_;
};
OPRACK_KERNEL(Third, .op = "probe.third");

}  // namespace
