// Tensors from files, from text and from a seed; and tensors to files.
#pragma once

#include <optional>

#include "oprack/cpp/tensor.hpp"
#include "oprack/io.h"

namespace oprack {

inline Tensor load(Device device, const std::string& path) {
  return Tensor::make(oprack_tensor_load, device.handle(), path.c_str());
}
inline Tensor load_raw(Device device, const std::string& path, Dtype dtype, Extents shape) {
  return Tensor::make(oprack_tensor_load_raw, device.handle(), path.c_str(), dtype, shape.count(),
                      shape.data());
}

inline void save(const Tensor& tensor, const std::string& path,
                 oprack_format format = OPRACK_FORMAT_BY_SUFFIX) {
  check(oprack_tensor_save(tensor.handle(), path.c_str(), format));
}

// Writes all the files or none.
inline void save_all(Tensors tensors, List<std::string> paths,
                     oprack_format format = OPRACK_FORMAT_BY_SUFFIX) {
  if (tensors.size() != paths.size()) {
    throw Error(OPRACK_INVALID_ARGUMENT, "the tensors and the paths differ in number");
  }
  std::vector<const oprack_tensor*> handles;
  std::vector<const char*> names;
  for (size_t i = 0; i < tensors.size(); ++i) {
    handles.push_back(tensors[i].handle());
    names.push_back(paths[i].c_str());
  }
  check(oprack_tensors_save(handles.data(), names.data(), tensors.count(), format));
}

inline Tensor uniform(Device device, Dtype dtype, Extents shape, uint64_t seed, double low = 0,
                      double high = 1) {
  return Tensor::make(oprack_tensor_uniform, device.handle(), dtype, shape.count(), shape.data(),
                      low, high, seed);
}
inline Tensor normal(Device device, Dtype dtype, Extents shape, uint64_t seed) {
  return Tensor::make(oprack_tensor_normal, device.handle(), dtype, shape.count(), shape.data(),
                      seed);
}

// See oprack_parse_options.
struct ParseOptions {
  Dtype literal_dtype = {};
  uint64_t seed = 0;
  uint64_t sequence = 0;
  const char* folder = nullptr;
};

inline Tensor parse_tensor(Device device, const std::string& text,
                           const ParseOptions& options = {}) {
  const oprack_parse_options raw{sizeof(oprack_parse_options), options.literal_dtype, options.seed,
                                 options.sequence, options.folder};
  return Tensor::make(oprack_tensor_parse, device.handle(), text.c_str(), &raw);
}

// Empty unless the text is numbers that name no dtype.
inline std::optional<Dtype> literal_dtype(const std::string& text) {
  const auto dtype = detail::result_of<Dtype>(oprack_literal_dtype, text.c_str());
  return dtype.bits != 0 ? std::optional(dtype) : std::nullopt;
}

}  // namespace oprack
