// Reads a manifest and checks it against its folder.
#include "pack/manifest.hpp"

#include <sys/utsname.h>

#include <charconv>

#include "io/input_file.hpp"
#include "oprack/abi/version.h"
#include "oprack/sdk/text.hpp"
#include "pack/manifest_text.hpp"

namespace oprack::core {
namespace {

namespace fs = std::filesystem;

constexpr int64_t manifest_format = 1;
constexpr uintmax_t size_limit = 16 << 20;

// The keys of one section.
class Fields {
 public:
  Fields(const ManifestText& text, const ManifestText::Section& section)
      : text_(text), section_(section) {}

  // Null if it is missing.
  template <class T>
  const T* find(std::string_view key) const {
    const ManifestText::Entry* entry = section_.find(key);
    const T* value = entry ? std::get_if<T>(&entry->value) : nullptr;
    if (entry && !value) refuse(key, "the value of '", key, "' has the wrong type");
    return value;
  }
  template <class T>
  T required(std::string_view key) const {
    const T* value = find<T>(key);
    if (!value) refuse(key, "the key '", key, "' is missing");
    return *value;
  }
  template <class T = std::string_view>
  T optional(std::string_view key) const {
    const T* value = find<T>(key);
    return value ? *value : T{};
  }

  template <class... Parts>
  [[noreturn]] void refuse(std::string_view key, const Parts&... parts) const {
    const ManifestText::Entry* entry = section_.find(key);
    text_.refuse(entry ? entry->line : section_.line, parts...);
  }

 private:
  const ManifestText& text_;
  const ManifestText::Section& section_;
};

LibraryManifest read_library(const Pack& pack, const Fields& fields) {
  const auto name = fields.required<std::string_view>("file");
  if (name.empty() || name.find('/') != std::string_view::npos) {
    fields.refuse("file", "'file' must name a file in the pack's own folder");
  }
  LibraryManifest library;
  library.pack = pack.name;
  library.version = pack.version;
  library.file = pack.folder / name;
  library.bytes = fields.required<int64_t>("bytes");
  library.abi = fields.required<int64_t>("abi");
  library.device = fields.optional("device");
  library.variant = fields.optional("variant");
  library.needs = fields.optional("needs");
  library.is_driver = fields.optional<bool>("driver");
  if (const auto* kernels = fields.find<ManifestText::List>("kernels")) {
    library.kernels.reserve(kernels->size());
    for (const std::string_view kernel : *kernels) {
      const size_t gap = kernel.find(' ');
      if (gap == 0 || gap >= kernel.size() - 1 || gap != kernel.rfind(' ')) {
        fields.refuse("kernels", "a kernel is written \"pack.operator name\", not \"", kernel, '"');
      }
      library.kernels.push_back(
          {std::string(kernel.substr(0, gap)), std::string(kernel.substr(gap + 1))});
    }
  }
  if ((library.is_driver || !library.kernels.empty()) && !is_plain_name(library.device)) {
    fields.refuse("device", "a library with kernels or a driver must name its kind of device");
  }
  return library;
}

void read_operators(LibraryManifest& library, const ManifestText& text,
                    const ManifestText::Section& section) {
  for (const auto& [line, op, value] : section.entries) {
    if (!is_plain_name(op)) text.refuse(line, "'", op, "' is no operator name");
    const auto* summary = std::get_if<std::string_view>(&value);
    library.operators.emplace(op, summary ? *summary : "");
  }
}

std::string read_text(const fs::path& file) {
  std::error_code problem;
  const uintmax_t size = fs::file_size(file, problem);
  if (problem == std::errc::no_such_file_or_directory) {
    sdk::invalid_argument("it is half-copied: ", manifest_name, " is missing");
  }
  if (problem) file_error("read", file, problem.value());
  if (size > size_limit) {
    sdk::invalid_argument("it is damaged: ", manifest_name, " is larger than 16 MiB");
  }
  return io::InputFile(file).read_up_to(size);
}

void read_manifest(Pack& pack) {
  const fs::path file = pack.folder / manifest_name;
  const ManifestText text(file, read_text(file));
  const auto& sections = text.sections();
  const Fields fields(text, sections.front());
  if (const auto format = fields.optional<int64_t>("format"); format > manifest_format) {
    sdk::invalid_argument("its manifest has format ", format, ", and this oprack reads format ",
                          manifest_format);
  }
  if (std::ranges::find(sections, "[end]", &ManifestText::Section::header) == sections.end()) {
    sdk::invalid_argument("it is half-copied: ", manifest_name, " is cut short");
  }
  const auto name = fields.required<std::string_view>("name");
  if (!is_plain_name(name)) fields.refuse("name", "'", name, "' is no pack name");
  pack.name = name;
  pack.version = fields.required<std::string_view>("version");
  if (!parse_version(pack.version))
    fields.refuse("version", "the version must have the form 1.2.3");
  pack.summary = fields.optional("summary");
  pack.machine = fields.optional("machine");
  for (const ManifestText::Section& section : sections) {
    if (section.header == "[[library]]") {
      pack.libraries.push_back(read_library(pack, {text, section}));
    } else if (section.header == "[library.operators]" && !pack.libraries.empty()) {
      read_operators(pack.libraries.back(), text, section);
    }
  }
  if (pack.libraries.empty()) text.refuse(1, "it has no [[library]]");
}

void check_usable(const Pack& pack) {
  utsname system{};
  uname(&system);
  if (!pack.machine.empty() && pack.machine != system.machine) {
    sdk::invalid_argument("it was built for ", pack.machine, ", and this machine is ",
                          +system.machine);
  }
  bool any_fits = false;
  for (const LibraryManifest& library : pack.libraries) {
    std::error_code problem;
    const uintmax_t bytes = fs::file_size(library.file, problem);
    const std::string name = library.file.filename();
    if (problem) sdk::invalid_argument("it is half-copied: ", name, " is missing");
    if (bytes != library.bytes) {
      sdk::invalid_argument("it is half-copied or was altered: ", name, " has ", bytes,
                            " bytes, not ", library.bytes);
    }
    const std::string too_new = abi_obstacle(library);
    if (!too_new.empty() && !library.operators.empty()) sdk::invalid_argument(too_new);
    any_fits |= too_new.empty();
  }
  if (!any_fits) sdk::invalid_argument(abi_obstacle(pack.libraries.front()));
}

}  // namespace

Pack read_pack(const fs::path& folder) {
  Pack pack;
  pack.folder = folder;
  pack.name = folder.filename();
  try {
    read_manifest(pack);
    check_usable(pack);
  } catch (const sdk::Error& error) {
    pack.skipped = error.what();
  }
  return pack;
}

std::optional<Version> parse_version(std::string_view text) {
  const auto parts = sdk::split(text, '.');
  Version version{};
  if (parts.size() > version.size()) return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) {
    const char* end = parts[i].data() + parts[i].size();
    const auto [stop, problem] = std::from_chars(parts[i].data(), end, version[i]);
    if (stop != end || problem != std::errc()) return std::nullopt;
  }
  return version;
}

bool is_plain_name(std::string_view name) {
  const auto is_letter = [](char c) {
    return sdk::lower_case(c) >= 'a' && sdk::lower_case(c) <= 'z';
  };
  return !name.empty() && is_letter(name[0]) && std::all_of(name.begin(), name.end(), [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
  });
}

std::string abi_obstacle(const LibraryManifest& library) {
  if (library.abi <= OPRACK_ABI_VERSION) return {};
  return sdk::concat("it needs ABI ", library.abi, ", and this oprack has ABI ",
                     OPRACK_ABI_VERSION);
}

std::string obstacle(const LibraryManifest& library, std::string_view device_name,
                     std::string_view features) {
  if (library.abi > OPRACK_ABI_VERSION) return abi_obstacle(library);
  const auto offered = sdk::words(features);
  auto missing = sdk::words(library.needs);
  std::erase_if(missing, [&](std::string_view need) { return sdk::contains(offered, need); });
  if (missing.empty()) return {};
  return sdk::concat("it needs ", sdk::join(missing), ", which ", device_name, " lacks");
}

}  // namespace oprack::core
