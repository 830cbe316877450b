// The one place where toml++'s parser is compiled.
#define TOML_IMPLEMENTATION
#include "runtime/toml_file.hpp"

#include <cerrno>
#include <fstream>

namespace oprack::core {

std::string read_toml_text(const std::filesystem::path& file) {
  constexpr uintmax_t size_limit = 16 << 20;
  std::error_code problem;
  const uintmax_t size = std::filesystem::file_size(file, problem);
  if (problem) sdk::fail(OPRACK_IO_ERROR, "cannot read ", file.string(), ": ", problem.message());
  if (size > size_limit)
    sdk::invalid_argument(file.string(), " is larger than the limit of 16 MiB");

  std::string text(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text))) {
    sdk::fail(OPRACK_IO_ERROR, "cannot read ", file.string(), ": ",
              std::generic_category().message(errno));
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    sdk::invalid_argument(file.string(), " is saved as UTF-16, but TOML must be UTF-8");
  }
  return text;
}

toml::table parse_toml(std::string_view text, const std::filesystem::path& file) {
  try {
    return toml::parse(text, file.string());
  } catch (const toml::parse_error& error) {
    fail_at(error.source(), error.description());
  }
}

}  // namespace oprack::core
