// Walks an ELF file's table of dynamic symbols.
#include "check/exports.hpp"

#include <elf.h>

#include <cstring>

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::runner {
namespace {

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    sdk::fail(OPRACK_PACK_ERROR, "its ELF tables are damaged");
  }
  return bytes.substr(offset, size);
}

template <class Record>
Record record_at(std::string_view bytes, uint64_t offset) {
  Record record;
  std::memcpy(&record, part_of(bytes, offset, sizeof record).data(), sizeof record);
  return record;
}

// An absolute symbol is the name of a version.
bool is_exported(const Elf64_Sym& symbol) {
  return symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
         ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
         ELF64_ST_VISIBILITY(symbol.st_other) != STV_HIDDEN;
}

constexpr std::string_view linker_symbols[] = {"_init", "_fini", "_edata", "_end", "__bss_start"};

}  // namespace

std::vector<std::string> exported_symbols(std::string_view elf_bytes) {
  if (!elf_bytes.starts_with(ELFMAG "\2")) sdk::fail(OPRACK_PACK_ERROR, "it is not 64-bit ELF");
  const auto header = record_at<Elf64_Ehdr>(elf_bytes, 0);
  const auto section = [&](uint64_t index) {
    return record_at<Elf64_Shdr>(elf_bytes, header.e_shoff + index * header.e_shentsize);
  };
  const auto contents = [&](const Elf64_Shdr& of) {
    return part_of(elf_bytes, of.sh_offset, of.sh_size);
  };
  for (int index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM) continue;
    const std::string_view names = contents(section(table.sh_link));
    std::vector<std::string> exported;
    for (uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = record_at<Elf64_Sym>(contents(table), at);
      const auto name =
          part_of(names, symbol.st_name, names.find('\0', symbol.st_name) - symbol.st_name);
      if (is_exported(symbol) && !sdk::contains(linker_symbols, name)) exported.emplace_back(name);
    }
    return exported;
  }
  sdk::fail(OPRACK_PACK_ERROR, "it has no section of dynamic symbols");
}

}  // namespace oprack::runner
