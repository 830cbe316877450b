// Tracks what a stream has finished.
#include "device/stream.hpp"

#include "device/context.hpp"

namespace oprack::core {
namespace {

void raise_to(std::atomic<uint64_t>& count, uint64_t ticket) {
  for (uint64_t seen = count; seen < ticket && !count.compare_exchange_weak(seen, ticket);) {
  }
}

}  // namespace

Event::Event(Device& device) : device_(device) {
  device.call(&oprack_driver::create_event, &native_);
}

Event::~Event() { device_.call_quietly(&oprack_driver::destroy_event, native_); }

void Event::record(Stream& stream) {
  device_.check_owns(stream);
  device_.call(&oprack_driver::record_event, native_, stream.native());
  is_recorded_ = true;
}

void Event::hold_back(Stream& stream) const {
  if (!is_recorded_) return;
  if (&stream.device() != &device_) {
    sdk::invalid_argument("the event is on ", device_.name(), ", but the stream is on ",
                          stream.device().name());
  }
  device_.call(&oprack_driver::wait_event, stream.native(), native_);
}

void Event::synchronize() const {
  if (is_recorded_) device_.call(&oprack_driver::synchronize_event, native_);
}

bool Event::has_passed() const {
  int32_t done = 0;
  if (device_.driver().query_event) device_.call(&oprack_driver::query_event, native_, &done);
  return done != 0;
}

double Event::seconds_since(const Event& start) const {
  if (&start.device_ != &device_ || !start.is_recorded_ || !is_recorded_) {
    sdk::invalid_argument("both events must have been recorded, on one device");
  }
  start.synchronize();
  synchronize();
  double seconds = 0;
  device_.call(&oprack_driver::elapsed_seconds, start.native_, native_, &seconds);
  return seconds;
}

Stream::Stream(Device& device, std::optional<void*> native)
    : device_(device), is_borrowed_(native.has_value()), native_(native.value_or(nullptr)) {
  if (!is_borrowed_) device.call(&oprack_driver::create_stream, &native_);
  try {
    if (!device.is_cpu())
      report_ = device.reports().take(is_borrowed_ ? device.default_stream() : *this);
  } catch (...) {
    if (!is_borrowed_) device.call_quietly(&oprack_driver::destroy_stream, native_);
    throw;
  }
}

Stream::~Stream() {
  if (report_) device_.reports().give_back(report_, may_report_);
  if (!is_borrowed_) device_.call_quietly(&oprack_driver::destroy_stream, native_);
}

bool Stream::is_capturing() const {
  if (!device_.driver().is_capturing) return false;
  const Device::Current current(device_);
  return device_.driver().is_capturing(device_.handle(), native_) != 0;
}

void Stream::mark_waited(uint64_t ticket) {
  raise_to(done_, ticket);
  raise_to(waited_, ticket);
}

// With the mutex held, while an exception is being handled.
void Stream::keep_failure() noexcept {
  failure_ = std::current_exception();
  has_failure_ = true;
}

void Stream::set_fence() {
  const uint64_t covered = ticket();
  if (!fence_) fence_.emplace(device_);
  fence_->record(*this);
  fence_ticket_ = covered;
}

bool Stream::is_done(uint64_t wanted) noexcept {
  if (is_known_done(wanted)) return true;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !device_.driver().query_event) return false;
  oprack_error ignored;  // the next wait reports a device's fault
  sdk::guard(&ignored, [&] {
    if (!is_retired_ && is_capturing()) return;
    if (fence_ && !is_known_done(fence_ticket_)) {
      if (!fence_->has_passed()) return;
      raise_to(done_, fence_ticket_);
    }
    if (is_known_done(wanted) || (is_retired_ && is_borrowed_)) return;
    set_fence();
    if (fence_ && fence_->has_passed()) raise_to(done_, fence_ticket_);
  });
  return is_known_done(wanted);
}

// A borrowed stream that has been given back shows its faults to its owner.
bool Stream::has_unwaited_work() const {
  return (is_borrowed_ && is_retired_ ? done_ : waited_) < ticket();
}

bool Stream::needs_waiting() {
  if (!has_unwaited_work() && !may_report_ && !has_failure_) return false;
  if (!is_borrowed_) return !is_capturing();
  const std::lock_guard lock(mutex_);
  return is_retired_ || !is_capturing();
}

void Stream::wait() {
  const uint64_t covered = ticket();
  std::exception_ptr earlier;
  if (has_failure_.exchange(false)) {
    const std::lock_guard lock(mutex_);
    earlier.swap(failure_);
  }
  // The lock keeps a borrowed stream from being retired, and then destroyed, during the wait.
  std::unique_lock lock(mutex_, std::defer_lock);
  if (is_borrowed_) lock.lock();
  if (!is_borrowed_ || !is_retired_) {
    device_.call(&oprack_driver::synchronize_stream, native_);
  } else if (fence_) {
    fence_->synchronize();
  }
  mark_waited(covered);
  if (earlier) std::rethrow_exception(earlier);
}

void Stream::wait_quietly() noexcept {
  try {
    if (has_unwaited_work() && needs_waiting()) wait();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    keep_failure();
  }
}

void Stream::synchronize() {
  if (!may_report_.exchange(false)) return wait();
  const auto read_report = [&] {
    try {
      return device_.reports().read(report_, device_.default_stream());
    } catch (...) {
      may_report_ = true;
      throw;
    }
  };
  try {
    wait();
  } catch (...) {
    // What work reports after a fault means nothing, and must not fail a later call.
    oprack_error ignored;
    sdk::guard(&ignored, read_report);
    throw;
  }
  check_report(device_.context(), read_report());
}

void Stream::retire() noexcept {
  const std::lock_guard lock(mutex_);
  oprack_error ignored;
  const auto leave_fence = [&] {
    if (!is_borrowed_ || is_known_done(ticket())) return;
    // What a graph has captured is not queued, and nothing can be recorded beside it.
    is_capturing() ? mark_waited(ticket()) : set_fence();
  };
  if (sdk::guard(&ignored, leave_fence) != OPRACK_OK) {
    try {
      device_.call(&oprack_driver::synchronize_stream, native_);
    } catch (...) {
      keep_failure();
    }
    mark_waited(ticket());
  }
  is_retired_ = true;
}

bool QueuedWork::is_done(const Stream* except) const noexcept {
  return std::all_of(tickets_.begin(), tickets_.end(), [&](const auto& entry) {
    return entry.first.get() == except || entry.first->is_done(entry.second);
  });
}

}  // namespace oprack::core
