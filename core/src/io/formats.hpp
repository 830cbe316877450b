// The headers of .npy and .bin files.
#pragma once

#include "base/input_file.hpp"
#include "io/staging.hpp"

namespace oprack::io {

struct FileHeader {
  ArrayType type;
  bool is_big_endian = false;
};

FileHeader read_npy_header(InputFile& file);
FileHeader read_bin_header(InputFile& file);

// For row-major data. `path` is for messages.
std::string npy_header(const sdk::Layout& layout, const std::string& path);
std::string bin_header(const sdk::Layout& layout, const std::string& path);

}  // namespace oprack::io
