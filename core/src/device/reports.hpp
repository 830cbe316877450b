// Words of device memory through which kernels report data errors.
#pragma once

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace oprack::core {

class Context;
class Device;
class Schema;
class Stream;

inline constexpr int64_t no_report = INT64_MAX;

// What a kernel combines with its index, so that the report names the operator.
int64_t report_tag(const Schema& schema);
[[noreturn]] void throw_report(Context& context, int64_t report);
inline void check_report(Context& context, int64_t report) {
  if (report != no_report) throw_report(context, report);
}

class ReportSlots {
 public:
  explicit ReportSlots(Device& device) : device_(device) {}

  // A slot that holds no report. `stream` carries any copy that is needed, and is waited for.
  int64_t* take(Stream& stream);
  void give_back(int64_t* slot, bool may_hold_report) noexcept;
  // Waits for the stream, and leaves the slot clear.
  int64_t read(int64_t* slot, Stream& stream);
  void free_all() noexcept;

 private:
  void add_page(Stream& stream);

  Device& device_;
  std::mutex mutex_;
  std::vector<void*> pages_;
  std::vector<int64_t*> clear_;
  std::vector<int64_t*> doubtful_;
};

}  // namespace oprack::core
