// A user object is a reference-counted callback. A graph owns one reference, and CUDA gives one to
// each clone and executable of that graph, so the callback runs when the last of them is gone.
#include "streams.hpp"

#include <memory>

#include "api.hpp"
#include "oprack/sdk/error.hpp"

namespace oprack::cuda {
namespace {

struct CaptureInfo {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
};

CaptureInfo capture_on(void* stream) {
  CaptureInfo info;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = api().capture_info(static_cast<CUstream>(stream), &status, &info.id,
                                             &info.graph, nullptr, nullptr);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    sdk::invalid_argument(
        "CUDA's legacy default stream cannot take work while a blocking stream is being captured "
        "into a graph; use another stream");
  }
  check(result, "read the state of a capture");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    sdk::fail(OPRACK_DEVICE_ERROR, "an earlier error has invalidated the stream's capture");
  }
  return info;
}

void watch_graph(void* stream, void (*ended)(void*), void* user) {
  struct Callback {
    void (*function)(void*);
    void* user;
  };
  const auto run = [](void* given) {
    const std::unique_ptr<Callback> callback(static_cast<Callback*>(given));
    if (callback->function) callback->function(callback->user);
  };
  constexpr const char* action = "attach an object to a graph";
  CUgraph graph = capture_on(stream).graph;
  auto made = std::make_unique<Callback>(Callback{ended, user});
  CUuserObject object = nullptr;
  check(api().create_user_object(&object, made.get(), run, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        action);
  Callback* const callback = made.release();
  const CUresult result = api().retain_user_object(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result == CUDA_SUCCESS) return;
  callback->function = nullptr;
  api().release_user_object(object, 1);
  fail(result, action);
}

constexpr oprack_streams table{
    sizeof(oprack_streams), [](void* stream) -> int32_t { return stream == CU_STREAM_PER_THREAD; },
    [](void* stream, uint64_t* id, oprack_error* error) {
      return sdk::guard(error, [&] { *id = capture_on(stream).id; });
    },
    [](void* stream, void (*ended)(void*), void* user, oprack_error* error) {
      return sdk::guard(error, [&] { watch_graph(stream, ended, user); });
    }};

}  // namespace

const oprack_streams& streams_extension() { return table; }

}  // namespace oprack::cuda
