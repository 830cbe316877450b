// Keeps the most recently used recordings, keyed by their addresses and scalars.
#include "graph/recordings.hpp"

#include "device/context.hpp"

namespace oprack::core::graph {

void* Recordings::find(const Call& call, Recording when) {
  if (has_failed_) return nullptr;
  key_.clear();
  for (const uintptr_t address : call.addresses) key_.add(address);
  for (const oprack_scalar& scalar : call.scalars) key_.add_scalar(scalar);
  char* const known = calls_.find(key_).get();
  if (known && known != &seen_once_) return known;
  if (when == Recording::never) return nullptr;
  if (known || when == Recording::now) return record(call);
  calls_.add(key_, {std::shared_ptr<void>(), &seen_once_}, 0);
  return nullptr;
}

void* Recordings::record(const Call& call) {
  void* recording = nullptr;
  try {
    sdk::checked(replay_.record, call.queue, call.context, &recording);
  } catch (const sdk::Error& error) {
    if (error.status() == OPRACK_INVALID_ARGUMENT) throw;
    has_failed_ = true;
    device_.context().log.write(OPRACK_LOG_WARNING, "a graph on ", device_.name(),
                                " will be launched step by step: ", error.what());
    return nullptr;
  }
  const auto destroy = [device = &device_, replay = &replay_](void* unused) {
    oprack_error ignored;
    sdk::guard(&ignored, [&] {
      const Device::Current current(*device);
      replay->destroy(unused);
    });
  };
  calls_.add(key_, {static_cast<char*>(recording), destroy}, 0);
  return recording;
}

}  // namespace oprack::core::graph
