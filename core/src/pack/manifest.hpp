// A pack's manifest, pack.toml, which describes the pack so that no library need be opened.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "base/names.hpp"

namespace oprack::core {

inline constexpr const char* manifest_name = "pack.toml";

struct KernelName {
  std::string op;
  std::string name;
  bool operator<(const KernelName& other) const {
    return op != other.op ? op < other.op : name < other.name;
  }
};

struct LibraryManifest {
  std::string pack;
  std::string version;
  std::filesystem::path file;  // absolute
  uint64_t bytes = 0;
  uint64_t abi = 0;
  std::string device;
  std::string variant;
  std::string needs;
  bool is_driver = false;
  // These are empty until read_contents().
  std::vector<KernelName> kernels;
  std::map<std::string, std::string> operators;          // summaries, by name without the pack's
  std::map<std::string, std::string> schema_extensions;  // their names, by operator
};

struct Pack {
  std::filesystem::path folder;
  std::string name;
  std::string version;
  std::string summary;
  std::string machine;
  std::vector<LibraryManifest> libraries;
  std::vector<std::string> extends;  // the other packs for whose operators it has kernels
  std::string skipped;               // the reason, or empty if the pack is in use
  std::string unread_manifest;       // the manifest's text, kept until read_contents()
};

// Never throws for a bad folder: the pack comes back skipped, with the reason. An unknown key is
// only logged, since a newer SDK may have written it.
Pack read_pack(const std::filesystem::path& folder, const Log& log);
// Parses the operators and kernels, once. They are most of a manifest, so this waits until they are
// needed. If they are damaged, the pack is skipped.
void read_contents(Pack& pack, const Log& log);

// Whether the pack may have kernels for the operators of the one named `owner`.
bool serves(const Pack& pack, std::string_view owner);

// Why this core cannot run the library, or empty.
std::string abi_obstacle(const LibraryManifest& library);
// Why a device with those features cannot run the library, or empty.
std::string obstacle(const LibraryManifest& library, std::string_view device_name,
                     std::string_view features);

}  // namespace oprack::core
