// Records a timeline in the Trace Event format, which Perfetto opens.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "device/stream.hpp"

namespace oprack::core {

class Trace {
 public:
  // Records its own lifetime on the calling thread. Given an accelerator's stream, it also times
  // the work that is queued on that stream meanwhile.
  class Span {
   public:
    Span(Trace& trace, const char* category, std::string_view name, std::string_view detail,
         Stream* stream = nullptr) {
      if (trace.is_on_.load(std::memory_order_relaxed)) [[unlikely]] {
        begin(trace, category, name, detail, stream);
      }
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() {
      if (open_) [[unlikely]]
        end();
    }

   private:
    struct Open;
    void begin(Trace& trace, const char* category, std::string_view name, std::string_view detail,
               Stream* stream);
    void end() noexcept;

    Open* open_ = nullptr;
  };

  void start();
  // Passes the recording to `save` as JSON, and ends it. If `save` throws, the recording goes on.
  void stop(const std::function<void(const std::string&)>& save);
  void discard();

 private:
  struct Entry {
    const char* category;
    std::string name;
    std::string detail;
    int64_t thread;
    double begin_seconds;
    double end_seconds = 0;
    const void* stream = nullptr;
    std::unique_ptr<Event> device_begin = {};
    std::unique_ptr<Event> device_end = {};
  };
  // An event whose time on the host's clock is known.
  struct Anchor {
    std::unique_ptr<Event> event;
    double seconds = 0;
  };

  void anchor(Device& device);

  std::atomic<bool> is_on_ = false;
  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::map<const Device*, Anchor> anchors_;
  int64_t dropped_ = 0;
};

}  // namespace oprack::core
