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
  is_captured_ = stream.is_capturing();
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
  if (is_captured_) {
    sdk::invalid_argument("the event was recorded into a graph, so the host cannot wait for it");
  }
  if (is_recorded_) device_.call(&oprack_driver::synchronize_event, native_);
}

bool Event::has_passed() const {
  int32_t done = 0;
  if (device_.driver().query_event && !is_captured_) {
    device_.call(&oprack_driver::query_event, native_, &done);
  }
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
  if (!is_borrowed_) {
    device.call(&oprack_driver::create_stream, &native_);
  } else if (const oprack_streams* driver = device.streams_extension()) {
    const Device::Current current(device);
    if (driver->is_per_thread(native_)) owner_thread_ = std::this_thread::get_id();
  }
  try {
    if (!device.is_cpu())
      report_ = device.reports().take(is_borrowed_ ? device.default_stream() : *this);
  } catch (...) {
    if (!is_borrowed_) device.call_quietly(&oprack_driver::destroy_stream, native_);
    throw;
  }
}

Stream::~Stream() {
  if (report_) device_.reports().give_back(report_, may_report_ || is_report_captured_);
  if (!is_borrowed_) device_.call_quietly(&oprack_driver::destroy_stream, native_);
}

bool Stream::is_capturing() const {
  if (!device_.driver().is_capturing) return false;
  const Device::Current current(device_);
  return is_capturing_on_current_device();
}

bool Stream::is_capturing_on_current_device() const {
  const auto ask = device_.driver().is_capturing;
  return ask && !is_other_threads() && ask(device_.handle(), native_) != 0;
}

void Stream::check_may_wait() const {
  if (!is_capturing()) return;
  sdk::invalid_argument(
      "the call must wait for a stream on ", device_.name(),
      " that is being captured into a graph; make it before or after the capture");
}

void Stream::refuse_other_thread() {
  sdk::invalid_argument(
      "this handle wraps another thread's per-thread default stream; wrap the stream once on each "
      "thread that queues work");
}

// Only the owner can reach a per-thread stream, so it leaves a fence for the other threads.
void Stream::note_work_with_fence() noexcept {
  if (is_other_threads()) return;  // the work was refused
  const std::lock_guard lock(mutex_);
  try {
    if (is_capturing()) return;
    ++queued_;
    set_fence();
  } catch (...) {
    keep_failure();
  }
}

void Stream::mark_waited(uint64_t ticket) {
  raise_to(done_, ticket);
  raise_to(waited_, ticket);
}

// Called from a catch block, with the mutex held.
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
    if (is_known_done(wanted) || is_out_of_reach()) return;
    set_fence();
    if (fence_ && fence_->has_passed()) raise_to(done_, fence_ticket_);
  });
  return is_known_done(wanted);
}

// After a borrowed stream is released, the host sees its faults, so finished work needs no wait.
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
  // The lock keeps a borrowed stream from being retired, and then destroyed, during the wait.
  std::unique_lock lock(mutex_);
  if (!is_out_of_reach()) check_may_wait();
  const uint64_t covered = ticket();
  has_failure_ = false;
  const std::exception_ptr earlier = std::exchange(failure_, nullptr);
  if (!is_borrowed_) lock.unlock();

  if (!is_out_of_reach()) device_.call(&oprack_driver::synchronize_stream, native_);
  // A new thread can have the identifier of an owner that has ended, but not its stream.
  if ((is_out_of_reach() || owner_thread_) && fence_) fence_->synchronize();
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
  if (may_report_ || is_report_captured_) {
    // Refuse a capturing stream here, because a failure further down discards the report.
    const std::lock_guard lock(mutex_);
    if (!is_out_of_reach()) check_may_wait();
  }
  if (!may_report_.exchange(false) && !is_report_captured_) return wait();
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
    // A report that follows a fault is meaningless. Clear it, so that it fails no later call.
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
    if (!is_borrowed_ || owner_thread_ || is_known_done(ticket())) return;
    // Captured work is not queued, and a fence would be captured too.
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
