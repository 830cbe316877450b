// The list of captures belongs to the process, because a graph may outlive every handle of its
// runtime. Creating or releasing any runtime then releases the orphans.
#include "device/capture.hpp"

#include <set>

#include "device/context.hpp"

namespace oprack::core {

struct Capture::Holdings {
  std::shared_ptr<Context> context;  // first, so that it is released last
  const Device* device = nullptr;
  void* native_stream = nullptr;
  std::optional<uint64_t> id;  // empty if the driver cannot tell captures apart
  std::set<std::shared_ptr<const void>> objects;
  std::shared_ptr<ScopedBlock> workspace;
  std::atomic<bool> has_ended = false;
};

namespace {

using HoldingsList = std::list<Capture::Holdings>;

// None of these has a destructor, since a driver may report a graph's end while the process exits.
std::mutex mutex;
std::atomic<HoldingsList*> captures = nullptr;  // the newest first
std::atomic<int64_t> ended_count = 0;

void mark_ended(void* holdings) {
  ++ended_count;
  static_cast<Capture::Holdings*>(holdings)->has_ended = true;
}

template <class Condition>
void release_if(const Condition& condition) noexcept {
  HoldingsList released;  // destroyed outside the lock
  const std::lock_guard lock(mutex);
  HoldingsList& all = *captures;
  for (auto next = all.begin(); next != all.end();) {
    const auto holdings = next++;
    if (!condition(*holdings)) continue;
    if (holdings->has_ended) --ended_count;
    released.splice(released.end(), all, holdings);
  }
}

}  // namespace

Capture::Capture(Stream& stream) : stream_(stream) {
  Device& device = stream.device();
  release_ended(&device);
  const oprack_streams* driver = device.streams_extension();
  const Device::Current current(device);
  std::optional<uint64_t> id;
  if (driver) sdk::checked(driver->capture_id, stream.native(), &id.emplace());

  const std::lock_guard lock(mutex);
  if (!captures) captures = new HoldingsList;
  HoldingsList& all = *captures;
  for (Holdings& known : all) {
    holdings_ = &known;
    if (id && known.id == id && known.device == &device && known.native_stream == stream.native()) {
      return;
    }
  }
  HoldingsList fresh(1);
  holdings_ = &fresh.front();
  holdings_->device = &device;
  holdings_->native_stream = stream.native();
  holdings_->id = id;
  if (driver) {
    holdings_->context = device.context().shared_from_this();
    sdk::checked(driver->watch_graph, stream.native(), mark_ended, holdings_);
  }
  all.splice(all.begin(), fresh);
}

void Capture::keep(std::shared_ptr<const void> object) {
  const std::lock_guard lock(mutex);
  if (object) holdings_->objects.insert(std::move(object));
}

void Capture::keep_report() {
  keep(stream_.shared_from_this());
  stream_.note_captured_report();
}

void* Capture::workspace(uint64_t bytes) {
  {
    const std::lock_guard lock(mutex);
    const auto& known = holdings_->workspace;
    if (known && known->bytes() >= bytes) return known->address();
  }
  // The block must be idle now, because the graph need not run on the stream that captured it.
  const auto block = std::make_shared<ScopedBlock>(stream_.device().memory(), bytes, nullptr);
  keep(block);
  const std::lock_guard lock(mutex);
  holdings_->workspace = block;
  return block->address();
}

void Capture::release_ended(const Device* device) noexcept {
  if (ended_count == 0) return;
  release_if([&](const Holdings& holdings) {
    return holdings.has_ended && (!device || holdings.device == device);
  });
}

void Capture::release_all(const Device& device) noexcept {
  if (captures) release_if([&](const Holdings& holdings) { return holdings.device == &device; });
}

}  // namespace oprack::core
