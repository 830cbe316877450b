// The C API: runtimes, traces and one-shot calls.
#include "api/handles.hpp"
#include "device/capture.hpp"
#include "dispatch/one_shot.hpp"
#include "io/atomic_file.hpp"
#include "oprack/cache.h"
#include "oprack/sdk/growth.hpp"
#include "oprack/sdk/text.hpp"

using namespace oprack;
using namespace oprack::core;

namespace {

template <class Options>
Options read_options(const Options* given) {
  if (!given) return {};
  if (given->struct_size == 0) sdk::invalid_argument("the options' struct_size is not set");
  return sdk::at_current_size(given);
}

}  // namespace

const char* oprack_version() { return OPRACK_VERSION_TEXT; }

oprack_status oprack_runtime_create(const oprack_options* options, oprack_runtime** runtime) {
  Capture::release_ended(nullptr);
  return api_result(runtime, [&] {
    return new oprack_runtime{std::make_shared<Runtime>(read_options(options))};
  });
}

void oprack_runtime_release(oprack_runtime* runtime) {
  // Other handles may keep the context alive, but only this handle can use the one-shot plans.
  if (runtime) runtime->context->plans.clear();
  delete runtime;
  Capture::release_ended(nullptr);
}

oprack_status oprack_runtime_rescan(oprack_runtime* runtime) {
  return api_call([&] { context_of(runtime).rescan(); });
}

oprack_status oprack_runtime_trim(oprack_runtime* runtime) {
  return api_call([&] { context_of(runtime).trim(); });
}

oprack_status oprack_runtime_set_trim_callback(oprack_runtime* runtime, void (*drop)(void* user),
                                               void* user) {
  return api_call([&] { context_of(runtime).set_trim_callback(drop, user); });
}

const char* oprack_runtime_setting(const oprack_runtime* runtime, const char* key) {
  return runtime && key ? runtime->context->settings.find(key) : nullptr;
}

oprack_status oprack_trace_start(oprack_runtime* runtime) {
  return api_call([&] { context_of(runtime).trace.start(); });
}

oprack_status oprack_trace_stop(oprack_runtime* runtime, const char* path) {
  return api_call([&] {
    required(path, "path");
    context_of(runtime).trace.stop([&](const std::string& json) { write_file_whole(path, json); });
  });
}

oprack_status oprack_invoke(oprack_runtime* runtime, const char* op,
                            const oprack_tensor* const* inputs, int32_t input_count,
                            oprack_tensor** outputs, int32_t output_count,
                            const oprack_named_value* attributes, int32_t attribute_count,
                            const oprack_invoke_options* given_options) {
  return api_call([&] {
    Runtime& context = context_of(runtime);
    const oprack_invoke_options options = read_options(given_options);
    invoke(
        context, context.plans,
        {required(op, "op"), required_list(inputs, input_count, "inputs"),
         required_list(outputs, output_count, "outputs"),
         required_list(attributes, attribute_count, "attributes"), stream_or_null(options.stream),
         sdk::or_empty(options.kernel), options.omitted_outputs});
  });
}
