// oprack bench: times a planned call whose operands are already on the device.
#include <cmath>

#include "call/graph_call.hpp"
#include "call/timing.hpp"
#include "oprack/sdk/dtype.hpp"
#include "terminal/inventory.hpp"
#include "terminal/json.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

int64_t total_bytes(const std::vector<Tensor>& tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor) bytes += tensor.size() * sdk::size_of(tensor.dtype());
  }
  return bytes;
}

struct Result {
  std::string name;
  std::string arguments;
  std::string kernel;
  uint64_t workspace_bytes;
  int64_t operand_bytes;
  Timing timing;
};

Result time_call(const CommandLine& line, const Runtime& runtime, Device device) {
  const double seconds = line.non_negative("time").value_or(0.5);
  const std::optional<uint64_t> repeats = line.whole("repeats", 1, most_samples);
  if (names_graph(line)) {
    const GraphCall call(line, runtime, device);
    Timing timing = measure(call, device, seconds, repeats);
    call.print_profile();
    const GraphReport report = call.explain();
    return {call.file(),
            call.arguments_text(),
            sdk::concat(counted(report->unfused_launch_count, "step"), " in ", report->launch_count,
                        report->launch_count == 1 ? " launch" : " launches",
                        report->replay_count > 0 ? ", replayed as one" : ""),
            report->workspace_bytes,
            total_bytes(call.inputs()) + total_bytes(call.outputs()),
            std::move(timing)};
  }
  const Call call = call_from(line, runtime);
  const PreparedCall prepared = prepare(call, device, line, runtime);
  return {call.op,
          call.arguments_text(),
          prepared.plan().kernel(),
          prepared.plan().workspace_bytes(),
          total_bytes(call.inputs) + total_bytes(prepared.outputs()),
          measure(prepared, device, seconds, repeats)};
}

Exit bench(const CommandLine& line, const Runtime& runtime) {
  const Device device = runtime.device(line.text("device", "cpu"));
  const auto [name, arguments, kernel, workspace_bytes, bytes, timing] =
      time_call(line, runtime, device);
  const double calls_per_second = 1 / timing.median();
  const char* const note = device.is_emulated()
                               ? "an emulator's times, which are not an NPU's or any hardware's"
                               : nullptr;
  if (line.has("json")) {
    Json::object({{"op", name},
                  {"arguments", arguments},
                  {"device", device.name()},
                  {"emulated", device.is_emulated()},
                  {"note", note},
                  {"kernel", kernel},
                  {"workspace_bytes", workspace_bytes},
                  {"operand_bytes", bytes},
                  {"samples", timing.samples.size()},
                  {"calls_per_sample", timing.batch},
                  {"median_seconds", timing.median()},
                  {"p99_seconds", timing.p99()},
                  {"min_seconds", timing.samples.front()},
                  {"calls_per_second", calls_per_second},
                  {"bytes_per_second", bytes * calls_per_second}})
        .print();
    return Exit::done;
  }
  Table table = {
      {"device", device_label(device.name(), device.info())},
      {"kernel", kernel},
      {"median", time_text(timing.median())},
      {"p99", time_text(timing.p99())},
      {"rate", sdk::concat(scaled_text(bytes * calls_per_second, "B/s"), " of operands, ",
                           scaled_text(calls_per_second, "calls/s"))},
      {"samples", sdk::concat(timing.samples.size(), " of ", counted(timing.batch, "call"))}};
  if (note) table.push_back({"note", note});
  print(name, "(", arguments, ")\n");
  print_table(table, "  ");
  return Exit::done;
}

}  // namespace

Command bench_command() {
  return {"bench",
          "OPERATOR|GRAPH.toml [TENSOR...] [NAME=VALUE...]",
          "Time an operator or a graph",
          sdk::concat("It plans once, with the operands on the device, warms up, and gives the\n"
                      "median, the 99th percentile and the rate. Very short calls are timed in\n"
                      "batches, and then each sample is the mean of a batch.\n\n",
                      tensor_help),
          "oprack bench blas.inverse a=randn:c64:128x256x256\n"
          "oprack bench math.is_inf randn:f16:1024 --device cuda --json\n"
          "oprack bench chain.toml rand:f16:1024 rand:f16:1024 --options fusion=0",
          call_options({{"time", "SECONDS", "take samples for this long (default 0.5)"},
                        {"repeats", "N", "take exactly this many samples"},
                        graph_option,
                        json_option}),
          bench};
}

}  // namespace oprack::runner
