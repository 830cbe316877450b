// Captures launches on a private stream, and keeps them as an executable CUDA graph.
#include "replay.hpp"

#include <memory>

#include "api.hpp"
#include "oprack/sdk/error.hpp"

namespace oprack::cuda {
namespace {

constexpr const char* action = "record a graph";

CUgraphExec record(oprack_queue_function queue, void* context) {
  CUstream stream = nullptr;
  // Non-blocking, so that other threads may go on using the legacy stream meanwhile.
  check(api().create_stream(&stream, CU_STREAM_NON_BLOCKING), action);
  const std::unique_ptr<CUstream_st, decltype(&cuStreamDestroy)> stream_owner(stream,
                                                                              api().destroy_stream);
  check(api().begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), action);
  oprack_error error;
  const oprack_status status = queue(context, stream, &error);
  CUgraph graph = nullptr;
  const CUresult ended = api().end_capture(stream, &graph);
  const std::unique_ptr<CUgraph_st, decltype(&cuGraphDestroy)> graph_owner(graph,
                                                                           api().destroy_graph);
  if (status != OPRACK_OK) sdk::fail(status, +error.message);
  check(ended, action);

  CUgraphExec instance = nullptr;
  check(api().instantiate_graph(&instance, graph, 0), action);
  return instance;
}

constexpr oprack_replay table{
    sizeof(oprack_replay),
    [](oprack_queue_function queue, void* context, void** recording, oprack_error* error) {
      return sdk::guard(error, [&] { *recording = record(queue, context); });
    },
    [](void* recording, void* stream, oprack_error* error) {
      return sdk::guard(error, [&] {
        check(api().launch_instance(static_cast<CUgraphExec>(recording),
                                    static_cast<CUstream>(stream)),
              "launch a graph");
      });
    },
    [](void* recording) { api().destroy_instance(static_cast<CUgraphExec>(recording)); }};

}  // namespace

const oprack_replay& replay_extension() { return table; }

}  // namespace oprack::cuda
