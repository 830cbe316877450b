// The runtime, and one-shot calls.
#pragma once

#include <optional>

#include "oprack/catalog.h"
#include "oprack/cpp/tensor.hpp"
#include "oprack/invoke.h"

namespace oprack {

// See oprack_options. Name the fields that matter: Runtime({.num_threads = 4}).
struct Options {
  std::vector<std::string> pack_paths = {};
  std::string config_file = {};
  int num_threads = 0;
  std::string log = {};
  std::optional<bool> launch_blocking = {};
  std::optional<bool> npu_emulator = {};
  std::vector<std::string> settings = {};
  uint32_t flags = 0;
  oprack_log_sink log_sink = nullptr;
  void* log_user = nullptr;
  const oprack_executor* executor = nullptr;
};

struct CallOptions {
  Tensors out = {};  // tensors to write to; those left out are allocated
  const Stream* stream = nullptr;
  const char* kernel = nullptr;
  uint64_t omitted_outputs = 0;  // bit i leaves out the optional output i, whose result is empty
};

using Catalog = detail::Owner<const oprack_catalog, oprack_catalog_release>;

class Runtime {
 public:
  Runtime() : Runtime(Options{}) {}
  explicit Runtime(const Options& options) {
    const auto paths = pointers_to(options.pack_paths);
    const auto settings = pointers_to(options.settings);
    const oprack_options raw{sizeof(oprack_options),
                             options.flags,
                             options.config_file.empty() ? nullptr : options.config_file.c_str(),
                             paths.data(),
                             static_cast<int32_t>(paths.size()),
                             options.num_threads,
                             options.log.empty() ? nullptr : options.log.c_str(),
                             switch_value(options.launch_blocking),
                             switch_value(options.npu_emulator),
                             settings.data(),
                             static_cast<int32_t>(settings.size()),
                             options.log_sink,
                             options.log_user,
                             options.executor};
    handle_.reset(detail::result_of<oprack_runtime*>(oprack_runtime_create, &raw));
  }

  oprack_runtime* handle() const { return handle_.get(); }
  void rescan() const { check(oprack_runtime_rescan(handle())); }
  void trim() const { check(oprack_runtime_trim(handle())); }
  const char* setting(const char* key) const { return oprack_runtime_setting(handle(), key); }
  void start_trace() const { check(oprack_trace_start(handle())); }
  void stop_trace(const std::string& path) const {
    check(oprack_trace_stop(handle(), path.c_str()));
  }

  Device device(const std::string& name = "cpu") const {
    return Device(detail::result_of<oprack_device*>(oprack_runtime_device, handle(), name.c_str()));
  }
  Catalog catalog(uint32_t flags = 0) const {
    return Catalog(
        detail::result_of<const oprack_catalog*>(oprack_catalog_create, handle(), flags));
  }
  const oprack_schema& schema(const char* op) const {
    return *detail::result_of<const oprack_schema*>(oprack_runtime_schema, handle(), op);
  }
  Tensor from_dlpack(DLManagedTensorVersioned* managed) const {
    return Tensor::make(oprack_tensor_from_dlpack, handle(), managed);
  }

  // For an operator with one output: call("blas.gemm", {a, b}, {{"trans_a", "C"}}).
  Tensor call(const char* op, Tensors inputs, Attributes attributes = {},
              const CallOptions& options = {}) const {
    Tensor result;
    invoke(op, inputs, attributes, options, {&result, 1});
    return result;
  }

  // For an operator with any number of outputs.
  std::vector<Tensor> call_all(const char* op, Tensors inputs, Attributes attributes = {},
                               const CallOptions& options = {}) const {
    std::vector<Tensor> results(schema(op).output_count);
    invoke(op, inputs, attributes, options, results);
    return results;
  }

 private:
  void invoke(const char* op, Tensors inputs, Attributes attributes, const CallOptions& options,
              std::span<Tensor> results) const {
    if (inputs.size() > OPRACK_MAX_OPERANDS || options.out.size() > results.size()) {
      throw Error(OPRACK_INVALID_ARGUMENT, (std::string(op) + ": too many tensors").c_str());
    }
    const oprack_tensor* in[OPRACK_MAX_OPERANDS] = {};
    oprack_tensor* out[OPRACK_MAX_OPERANDS] = {};
    for (size_t i = 0; i < inputs.size(); ++i) in[i] = inputs[i].handle();
    for (size_t i = 0; i < options.out.size(); ++i) out[i] = (results[i] = options.out[i]).handle();
    const oprack_invoke_options raw{sizeof(oprack_invoke_options),
                                    options.stream ? options.stream->handle() : nullptr,
                                    options.kernel, options.omitted_outputs};
    check(oprack_invoke(handle(), op, in, inputs.count(), out, static_cast<int32_t>(results.size()),
                        attributes.data(), attributes.count(), &raw));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) results[i] = Tensor::adopt(out[i]);
    }
  }

  static std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
    std::vector<const char*> pointers;
    pointers.reserve(texts.size());
    for (const std::string& text : texts) pointers.push_back(text.c_str());
    return pointers;
  }

  static int32_t switch_value(std::optional<bool> wanted) {
    if (!wanted) return OPRACK_UNSET;
    return *wanted ? OPRACK_ON : OPRACK_OFF;
  }

  detail::Owner<oprack_runtime, oprack_runtime_release> handle_;
};

}  // namespace oprack
