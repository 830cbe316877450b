// Emulates the runtime's calls for initialisation, contexts, streams, events and graph capture.
//
// A stream is a queue of tasks. A wait runs only the tasks that it depends on, so code that lacks a
// synchronisation reads stale data. A capturing stream adds its tasks to a graph instead.
#include "streams.hpp"

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

namespace emulator {
namespace {

struct Stream;

// A position in a stream, which is reached once that many of the stream's items have run.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;
};

struct Item {
  const char* name;
  Task task;   // empty for a wait
  Mark after;  // the position that a wait waits for
};

enum class CaptureMode : std::int32_t { global, thread_local_only, relaxed };

// CANN calls this a model running instance.
struct Graph {
  CaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool is_invalid = false;
  std::vector<Item> items = {};
};

struct Stream {
  Handle context = nullptr;
  Handle capture = nullptr;  // the graph that the stream is capturing, if any
  std::deque<Item> pending;
  std::uint64_t done = 0;
  std::optional<Failure> failure;
};

using Streams = std::deque<std::shared_ptr<Stream>>;
using Clock = std::chrono::steady_clock;

struct Event {
  std::uint32_t flags = 0;
  Mark mark;
  std::shared_ptr<Clock::time_point> stamp;
  bool polled = false;
  Handle capture = nullptr;  // set if the event was last recorded during a capture
};

constexpr std::uint32_t event_sync = 1;
constexpr std::uint32_t event_timeline = 8;

// Each context with its default stream. aclrtSetDevice's context lasts as long as the process.
auto& contexts = *new std::map<Handle, std::shared_ptr<Stream>>;
auto& streams = *new Table<std::shared_ptr<Stream>>("stream", rt_param_invalid);
auto& events = *new Table<Event>("event", rt_param_invalid);
auto& graphs = *new Table<Graph>("graph", rt_param_invalid);
thread_local CaptureMode thread_mode = CaptureMode::global;
Handle default_context = nullptr;
thread_local Handle thread_context = nullptr;

std::shared_ptr<Stream> new_stream(Handle context) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  return stream;
}

Handle new_context() {
  Handle context = new_handle();
  contexts[context] = new_stream(context);
  return context;
}

void require_device(std::int32_t device) {
  require(device == 0, rt_invalid_device, "the only device is 0");
}

std::shared_ptr<Stream> stream_of(Handle handle) {
  if (handle == nullptr) return contexts.at(current_context());
  auto stream = streams.at(handle);
  require(stream->context == current_context(), rt_stream_context,
          "the stream belongs to another context");
  return stream;
}

// Fails if `capture` is not null, and invalidates that capture.
void forbid_in(Handle capture, Code code, const char* what) {
  if (graphs.contains(capture)) graphs.at(capture).is_invalid = true;
  require(capture == nullptr, code, what);
}

Event& uncaptured_event(Handle handle) {
  Event& event = events.at(handle);
  forbid_in(event.capture, rt_event_captured, "the event was recorded during a capture");
  return event;
}

bool reached(const Mark& mark) { return !mark.stream || mark.stream->done >= mark.position; }

Mark end_of(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->done + stream->pending.size()};
}

// Later items still run after a failure; the first is kept for the next synchronisation.
void run_next(Stream& stream) {
  const Item item = std::move(stream.pending.front());
  stream.pending.pop_front();
  ++stream.done;
  if (!item.task) return;
  try {
    require(!fault_due("task", false), rt_core_exception, "injected fault");
    item.task();
  } catch (const Failure& failure) {
    if (stream.failure) return;
    const bool on_device = failure.code >= rt_core_timeout;
    stream.failure = {on_device ? failure.code : rt_core_exception,
                      std::string(item.name) + " failed on the device: " + failure.what};
  }
}

// Runs only the work that the mark depends on.
void run_until(const Mark& mark) {
  while (!reached(mark)) {
    run_until(Mark(mark.stream->pending.front().after));
    run_next(*mark.stream);
  }
}

void report_failure(Stream& stream) {
  if (auto failure = std::exchange(stream.failure, std::nullopt)) {
    fail(failure->code, failure->what);
  }
}

// Takes one item from each stream in turn, so that streams that share memory collide.
void run_interleaved(const Streams& all) {
  for (bool progress = true; progress;) {
    progress = false;
    for (const auto& stream : all) {
      if (stream->pending.empty() || !reached(stream->pending.front().after)) continue;
      run_next(*stream);
      progress = true;
    }
  }
}

}  // namespace

Handle current_context() {
  require(contexts.contains(thread_context), rt_context_null, "this thread has no context");
  return thread_context;
}

void enqueue(Handle stream, const char* name, Task task) {
  const auto target = stream_of(stream);
  Item item{name, std::move(task), {}};
  if (target->capture != nullptr) {
    graphs.at(target->capture).items.push_back(std::move(item));
  } else {
    target->pending.push_back(std::move(item));
  }
}

void check_capture_allows_blocking_copy() {
  if (thread_mode == CaptureMode::relaxed) return;
  for (const auto& [handle, stream] : streams) {
    if (stream->capture == nullptr) continue;
    const Graph& graph = graphs.at(stream->capture);
    const bool applies = graph.thread == std::this_thread::get_id()
                             ? graph.mode != CaptureMode::relaxed
                             : graph.mode == CaptureMode::global && thread_mode == graph.mode;
    if (applies) forbid_in(stream->capture, rt_capture_mode, "a capture forbids blocking copies");
  }
}

void synchronise(Handle stream) {
  forbid_in(stream_of(stream)->capture, rt_stream_captured, "the stream is capturing");
  const Mark end = end_of(stream_of(stream));
  run_until(end);
  report_failure(*end.stream);
}

CANN_API int aclInit(const char* /*config*/) {
  return enter(__func__, Needs::nothing, [] {
    require(!initialised(), repeat_initialise, "aclInit was called before");
    set_initialised(true);
  });
}

CANN_API const char* aclrtGetSocName() { return "Ascend910B4"; }

CANN_API int aclrtGetDeviceCount(std::uint32_t* count) {
  return enter(__func__, Needs::init, [&] { result(count) = 1; });
}

CANN_API int aclrtSetDevice(std::int32_t device) {
  return enter(__func__, Needs::init, [&] {
    require_device(device);
    if (default_context == nullptr) default_context = new_context();
    thread_context = default_context;
  });
}

CANN_API int aclrtCreateContext(Handle* context, std::int32_t device) {
  return enter(__func__, Needs::init, [&] {
    require_device(device);
    Handle& created = result(context);
    thread_context = created = new_context();
    count_live("context", 1);
  });
}

CANN_API int aclrtDestroyContext(Handle context) {
  return enter(__func__, Needs::init, [&] {
    require(context != default_context && contexts.erase(context) == 1, rt_param_invalid,
            "the context is not one from aclrtCreateContext");
    count_live("context", -1);
  });
}

CANN_API int aclrtSetCurrentContext(Handle context) {
  return enter(__func__, Needs::init, [&] {
    require(contexts.contains(context), rt_param_invalid, "the context is null or destroyed");
    thread_context = context;
  });
}

CANN_API int aclrtGetCurrentContext(Handle* context) {
  return enter(__func__, Needs::init, [&] { result(context) = current_context(); });
}

CANN_API int aclrtCreateStream(Handle* stream) {
  return enter(__func__, Needs::context, [&] {
    Handle& created = result(stream);
    created = streams.add(new_stream(current_context()));
  });
}

CANN_API int aclrtDestroyStream(Handle stream) {
  return enter(__func__, Needs::release, [&] {
    require(stream_of(stream)->pending.empty(), rt_param_invalid,
            "the stream has work that was not synchronised");
    streams.remove(stream);
  });
}

CANN_API int aclrtSynchronizeStream(Handle stream) {
  return enter(__func__, Needs::release, [&] { synchronise(stream); });
}

CANN_API int aclrtSynchronizeDevice() {
  return enter(__func__, Needs::release, [] {
    Streams all;
    for (const auto& entry : contexts) all.push_back(entry.second);
    for (const auto& entry : streams) all.push_back(entry.second);
    run_interleaved(all);
    for (const auto& stream : all) report_failure(*stream);
  });
}

CANN_API int aclrtCreateEventExWithFlag(Handle* event, std::uint32_t flags) {
  return enter(__func__, Needs::context, [&] {
    Handle& created = result(event);
    created = events.add({flags, {}, nullptr, false});
  });
}

CANN_API int aclrtDestroyEvent(Handle event) {
  return enter(__func__, Needs::release, [&] { events.remove(event); });
}

CANN_API int aclrtRecordEvent(Handle event, Handle stream) {
  return enter(__func__, Needs::context, [&] {
    Event& recorded = events.at(event);
    const auto target = stream_of(stream);
    auto stamp = std::make_shared<Clock::time_point>();
    if ((recorded.flags & event_timeline) != 0) {
      enqueue(stream, "aclrtRecordEvent", [stamp] { *stamp = Clock::now(); });
    }
    recorded = {recorded.flags, end_of(target), stamp, false, target->capture};
  });
}

CANN_API int aclrtStreamWaitEvent(Handle stream, Handle event) {
  return enter(__func__, Needs::context, [&] {
    const Event& awaited = events.at(event);
    require((awaited.flags & event_sync) != 0, rt_param_invalid, "the event lacks ACL_EVENT_SYNC");
    const auto waiter = stream_of(stream);
    if (waiter->capture != nullptr && waiter->capture == awaited.capture) return;
    forbid_in(waiter->capture, rt_capture_dependency, "the event is not part of the capture");
    waiter->pending.push_back({"aclrtStreamWaitEvent", nullptr, uncaptured_event(event).mark});
  });
}

CANN_API int aclrtSynchronizeEvent(Handle event) {
  return enter(__func__, Needs::release, [&] { run_until(uncaptured_event(event).mark); });
}

// The first poll leaves the work undone; the second does it, so that a polling loop ends.
CANN_API int aclrtQueryEventStatus(Handle event, std::int32_t* complete) {
  return enter(__func__, Needs::release, [&] {
    Event& queried = uncaptured_event(event);
    if (std::exchange(queried.polled, true)) run_until(queried.mark);
    result(complete) = reached(queried.mark) ? 1 : 0;
  });
}

CANN_API int aclrtEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return enter(__func__, Needs::context, [&] {
    const auto time_of = [](Handle handle) {
      const Event& event = events.at(handle);
      require((event.flags & event_timeline) != 0 && event.stamp && reached(event.mark),
              rt_param_invalid, "the event lacks ACL_EVENT_TIME_LINE or was not reached");
      return *event.stamp;
    };
    result(milliseconds) =
        std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}

CANN_API int aclmdlRICaptureBegin(Handle stream, CaptureMode mode) {
  return enter(__func__, Needs::context, [&] {
    Stream& capturing = *streams.at(stream);
    require(capturing.capture == nullptr, rt_stream_captured, "the stream is capturing already");
    capturing.capture = graphs.add({mode});
  });
}

CANN_API int aclmdlRICaptureGetInfo(Handle stream, std::int32_t* status, Handle* graph) {
  return enter(__func__, Needs::release, [&] {
    enum Status { none, active, invalidated };
    Handle capture = result(graph) = stream_of(stream)->capture;
    result(status) = !capture ? none : graphs.at(capture).is_invalid ? invalidated : active;
  });
}

CANN_API int aclmdlRICaptureThreadExchangeMode(CaptureMode* mode) {
  return enter(__func__, Needs::nothing, [&] { std::swap(result(mode), thread_mode); });
}

CANN_API int aclmdlRICaptureEnd(Handle stream, Handle* graph) {
  return enter(__func__, Needs::release, [&] {
    Handle capture = std::exchange(stream_of(stream)->capture, nullptr);
    require(capture != nullptr, rt_stream_not_captured, "the stream is not capturing");
    if (graphs.at(capture).is_invalid) {
      graphs.remove(capture);
      fail(rt_param_invalid, "an earlier call invalidated the capture");
    }
    result(graph) = capture;
  });
}

CANN_API int aclmdlRIExecuteAsync(Handle graph, Handle stream) {
  return enter(__func__, Needs::context, [&] {
    for (const Item& item : std::vector(graphs.at(graph).items)) {
      enqueue(stream, item.name, item.task);
    }
  });
}

CANN_API int aclmdlRIDestroy(Handle graph) {
  return enter(__func__, Needs::release, [&] { graphs.remove(graph); });
}

}  // namespace emulator
