// Keeps the recordings that were used last.
#include "graph/recordings.hpp"

#include "device/context.hpp"
#include "graph/given_value.hpp"

namespace oprack::core::graph {

Recordings::Recordings(Device& device, const oprack_replay& replay, const Call& example)
    : device_(device), replay_(replay) {
  for (Entry& entry : entries_) {
    entry.addresses.resize(example.addresses.size());
    entry.scalars.resize(example.scalars.size());
  }
}

Recordings::~Recordings() {
  oprack_error ignored;
  sdk::guard(&ignored, [&] {
    const Device::Current current(device_);
    for (const Entry& entry : entries_) {
      if (entry.recording) replay_.destroy(entry.recording);
    }
  });
}

void* Recordings::find(const Call& call, Recording when) {
  if (has_failed_) return nullptr;
  auto entry = std::ranges::find_if(entries_, [&](const Entry& known) {
    return known.last_use > 0 && std::ranges::equal(known.addresses, call.addresses) &&
           std::ranges::equal(known.scalars, call.scalars, {}, GivenValue::bits_of,
                              GivenValue::bits_of);
  });
  const bool is_new = entry == entries_.end();
  if (is_new) {
    if (when == Recording::never) return nullptr;
    entry = std::ranges::min_element(entries_, {}, &Entry::last_use);
    if (entry->recording) replay_.destroy(std::exchange(entry->recording, nullptr));
    std::ranges::copy(call.addresses, entry->addresses.begin());
    std::ranges::copy(call.scalars, entry->scalars.begin());
  }
  entry->last_use = ++clock_;
  const bool is_due = when == Recording::now || (when == Recording::on_repeat && !is_new);
  if (is_due && !entry->recording) record(*entry, call);
  return entry->recording;
}

void Recordings::record(Entry& entry, const Call& call) {
  try {
    sdk::checked(replay_.record, call.queue, call.context, &entry.recording);
  } catch (const sdk::Error& error) {
    if (error.status() == OPRACK_INVALID_ARGUMENT) throw;
    has_failed_ = true;
    device_.context().log.write(OPRACK_LOG_WARNING, "a graph on ", device_.name(),
                                " will be launched step by step: ", error.what());
  }
}

}  // namespace oprack::core::graph
