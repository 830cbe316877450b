// oprack-manifest PACK_FOLDER LIBRARY...: gathers built libraries into a pack.
//
// Each is copied under a name that holds a hash of its contents, because a loader returns the old
// code for a path that it has seen. The manifest is renamed into place last, so a host that scans
// meanwhile finds the old pack or the new one.
#include <dlfcn.h>
#include <sys/utsname.h>

#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>
#include <span>

#include "oprack/abi/library.h"
#include "oprack/sdk/error.hpp"
#include "oprack/sdk/growth.hpp"
#include "oprack/sdk/hash.hpp"
#include "oprack/sdk/text.hpp"

namespace {

namespace fs = std::filesystem;
using namespace oprack::sdk;

std::string toml_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == 0x7f ||
        static_cast<unsigned char>(letter) < 0x20) {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\u%04x", letter);
      result += escape;
    } else {
      result += letter;
    }
  }
  return result + '"';
}

std::string line(const char* key, const char* text) {
  return text && *text ? concat(key, " = ", toml_string(text), "\n") : "";
}

oprack_library descriptor_of(const fs::path& file) {
  // Lazy, since a driver's or kernel's own dependencies need not work on the build machine.
  void* handle = dlopen(fs::absolute(file).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!handle) invalid_argument(dlerror());
  const auto entry =
      reinterpret_cast<decltype(&oprack_library_entry)>(dlsym(handle, OPRACK_LIBRARY_ENTRY));
  const oprack_library* library = entry ? entry() : nullptr;
  if (!library) invalid_argument(file.string(), " gives no descriptor from " OPRACK_LIBRARY_ENTRY);
  return at_current_size(library);
}

std::string hashed_name(const fs::path& file) {
  std::string bytes(fs::file_size(file), '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    invalid_argument("cannot read ", file.string());
  }
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, stable_hash(bytes));
  return concat(file.stem().string(), "-", digits, ".so");
}

std::string library_table(const oprack_library& library, const fs::path& file) {
  return concat("\n[[library]]\n", line("file", file.filename().c_str()),
                "bytes = ", fs::file_size(file), "\nabi = ", library.abi_version, "\n",
                line("device", library.device), line("variant", library.variant),
                line("needs", library.needs), library.driver ? "driver = true\n" : "");
}

// Also adds the packs for whose operators it has kernels to `served`.
std::string contents_table(const oprack_library& library, const fs::path& file,
                           std::set<std::string>& served) {
  const std::string table = "contents." + toml_string(file.filename().native());
  std::string text;
  if (library.kernel_count > 0) {
    text += concat("\n[", table, "]\nkernels = [\n");
    for (const oprack_kernel* kernel : std::span(library.kernels, library.kernel_count)) {
      if (!kernel->op || !kernel->name) invalid_argument("a kernel lacks its operator or name");
      served.emplace(split(kernel->op, '.').front());
      text += concat("  ", toml_string(concat(kernel->op, " ", kernel->name)), ",\n");
    }
    text += "]\n";
  }
  if (library.schema_count > 0) {
    text += concat("\n[", table, ".operators]\n");
    for (const oprack_schema* schema : std::span(library.schemas, library.schema_count)) {
      text += concat(toml_string(or_empty(schema->name)), " = ",
                     toml_string(or_empty(schema->summary)), "\n");
    }
  }
  return text;
}

std::string pack_table(const oprack_library& library, std::set<std::string> served) {
  served.erase(std::string(or_empty(library.pack)));
  utsname system{};
  uname(&system);
  return concat("# Written by oprack-manifest from the libraries' descriptors. Do not edit.\n",
                "format = 1\n", line("name", library.pack), line("version", library.version),
                line("summary", library.summary), line("machine", system.machine),
                line("extends", join(served, " ").c_str()));
}

void write_pack(const fs::path& folder, std::span<char*> built_libraries) {
  fs::create_directories(folder);
  const fs::path partial = folder / ".partial";
  std::string libraries, contents;
  std::set<std::string> served;
  std::set<fs::path> current;
  for (const fs::path built : built_libraries) {
    const oprack_library library = descriptor_of(built);
    const fs::path file = folder / hashed_name(built);
    if (!fs::exists(file) || fs::file_size(file) != fs::file_size(built)) {
      fs::copy_file(built, partial, fs::copy_options::overwrite_existing);
      fs::rename(partial, file);
    }
    libraries += library_table(library, file);
    contents += contents_table(library, file, served);
    current.insert(file);
  }

  std::ofstream stream(partial);
  // Start-up parses only what comes before [contents]. TOML has no end mark of its own, and a
  // manifest that was cut short must not pass for whole.
  stream << pack_table(descriptor_of(built_libraries.front()), served) << libraries
         << "\n[contents]\n"
         << contents << "\n[end]\n";
  stream.close();
  if (!stream) invalid_argument("cannot write ", partial.string());
  fs::rename(partial, folder / "pack.toml");

  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string stem = file.stem().string();
    const bool is_hashed = stem.size() > 17 && stem[stem.size() - 17] == '-';
    if (is_hashed && file.extension() == ".so" && !current.contains(file)) fs::remove(file);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) {
    std::fputs("usage: oprack-manifest PACK_FOLDER LIBRARY...\n", stderr);
    return 2;
  }
  try {
    write_pack(arguments[1], {arguments + 2, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oprack-manifest: %s\n", error.what());
    return 1;
  }
}
