// Loads and saves tensors.
#include "io/tensor_file.hpp"

#include "io/atomic_file.hpp"
#include "io/formats.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::io {
namespace {

void reverse_each_number(char* bytes, int64_t count, Dtype dtype) {
  const int64_t width = sdk::size_of(sdk::real_dtype(dtype));
  for (int64_t at = 0; at < count; at += width) std::reverse(bytes + at, bytes + at + width);
}

Tensor read_values(Device& device, InputFile& file, const FileHeader& header) {
  uint64_t wanted = 0;
  try {
    wanted = header.type.bytes();
  } catch (const sdk::Error& error) {
    file.refuse(error.what());
  }
  const auto require_length = [&](std::optional<uint64_t> found) {
    if (found == wanted) return;
    file.refuse("the file is ", found && *found < wanted ? "truncated" : "too long", ": ",
                header.type, " takes ", wanted, " bytes of data, but it has ",
                found ? std::to_string(*found) : "more");
  };
  // A short pipe is read ahead, so that its length is checked before the tensor is allocated. A
  // long pipe is checked as it fills the tensor, because a second buffer might not fit in memory.
  constexpr uint64_t most_read_ahead = 1 << 20;
  const std::optional<uint64_t> found = file.bytes_left(std::min(wanted, most_read_ahead));
  if (found || wanted <= most_read_ahead) require_length(found);
  return filled_tensor(device, header.type, [&](void* values) {
    require_length(file.read_some(static_cast<char*>(values), wanted));
    if (!file.read_up_to(1).empty()) require_length(std::nullopt);
    if (header.is_big_endian) {
      reverse_each_number(static_cast<char*>(values), wanted, header.type.dtype);
    }
  });
}

std::string header_for(const SavedTensor& file, oprack_format format) {
  if (format == OPRACK_FORMAT_BY_SUFFIX) format = format_of_suffix(file.path);
  switch (format) {
    case OPRACK_FORMAT_BY_SUFFIX:
      if (!core::is_stream(file.path)) {
        sdk::invalid_argument("cannot write ", file.path,
                              ": the name must end in .npy, .bin or .raw");
      }
      [[fallthrough]];
    case OPRACK_FORMAT_NPY:
      return npy_header(file.tensor.layout, file.path);
    case OPRACK_FORMAT_BIN:
      return bin_header(file.tensor.layout, file.path);
    case OPRACK_FORMAT_RAW:
      return {};
    default:
      sdk::invalid_argument(format, " is not a file format");
  }
}

}  // namespace

oprack_format format_of_suffix(std::string_view path) {
  const std::string lowered = sdk::lower_case(path);
  if (lowered.ends_with(".npy")) return OPRACK_FORMAT_NPY;
  if (lowered.ends_with(".bin")) return OPRACK_FORMAT_BIN;
  return lowered.ends_with(".raw") ? OPRACK_FORMAT_RAW : OPRACK_FORMAT_BY_SUFFIX;
}

Tensor load_file(Device& device, const std::string& path) {
  InputFile file(path);
  const bool is_bin = format_of_suffix(path) == OPRACK_FORMAT_BIN;
  return read_values(device, file, is_bin ? read_bin_header(file) : read_npy_header(file));
}

Tensor load_headerless_file(Device& device, const std::string& path, const ArrayType& type) {
  InputFile file(path);
  return read_values(device, file, {type});
}

void save_files(std::span<const SavedTensor> files, oprack_format format) {
  std::vector<std::string> headers;
  for (const SavedTensor& file : files) headers.push_back(header_for(file, format));
  std::vector<Tensor> packed;
  std::vector<core::FileContents> contents;
  for (size_t i = 0; i < files.size(); ++i) {
    const Tensor& values = packed.emplace_back(packed_on_host(files[i].tensor));
    const auto bytes = static_cast<size_t>(core::byte_range(values.layout).size());
    contents.push_back({files[i].path, {headers[i], {values.data, bytes}}});
  }
  core::write_files_whole(contents);
}

}  // namespace oprack::io
