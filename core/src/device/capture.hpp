// Keeps alive what a host's captured graph uses. Such a graph can be launched at any time and on
// any stream, so it owns its plans, its tensors' storage, a workspace of its own, and the runtime
// itself. The driver reports when the graph is gone; a later call on a host's thread then releases
// those objects, because the driver's callback may not use the device.
#pragma once

#include <memory>

namespace oprack::core {

class Device;
class Stream;

// The part of a graph that is being captured from one stream. Use it only within one call.
class Capture {
 public:
  // The stream must be capturing.
  explicit Capture(Stream& stream);

  void keep(std::shared_ptr<const void> object);
  // For a launch that can report a data error, which goes to the capturing stream.
  void keep_report();
  // The launches of one capture on one stream run in order, so they share a workspace.
  void* workspace(uint64_t bytes);

  // Releases the objects of graphs that are gone: those of one device, or of all if it is null.
  static void release_ended(const Device* device) noexcept;
  // For a device that is closing, whose driver cannot report the end of a graph.
  static void release_all(const Device& device) noexcept;

  struct Holdings;

 private:
  Stream& stream_;
  Holdings* holdings_;
};

}  // namespace oprack::core
