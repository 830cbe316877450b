// Emulates the runtime's calls for device memory, pinned host memory and copies.
#include "memory.hpp"

#include <cstring>
#include <memory>

#include "streams.hpp"

namespace emulator {
namespace {

// No process can map these addresses on x86-64 or AArch64. They are never reused, and are aligned
// to 64 bytes and no more.
constexpr Address first_address = (Address{0xa} << 52) + 64;
constexpr std::size_t capacity = std::size_t{8} << 30;
constexpr std::size_t spacing = 4096;

enum CopyKind : std::int32_t { host_to_host, host_to_device, device_to_host, device_to_device };

struct Block {
  std::size_t size;
  std::unique_ptr<std::byte[]> bytes;
};

using Blocks = std::map<Address, Block>;

auto& device_blocks = *new Blocks;
auto& pinned_blocks = *new Blocks;
Address next_address = first_address;
std::size_t bytes_in_use = 0;

std::byte* find(Blocks& blocks, Address address, std::size_t size) {
  auto block = blocks.upper_bound(address);
  if (block == blocks.begin()) return nullptr;
  --block;
  const std::size_t offset = address - block->first;
  if (offset >= block->second.size || size > block->second.size - offset) return nullptr;
  return block->second.bytes.get() + offset;
}

Block new_block(std::size_t size) {
  require(size != 0, invalid_param, "the size is 0");
  require(size <= capacity, rt_out_of_memory, "the size is more than the emulator has");
  return {size, std::make_unique_for_overwrite<std::byte[]>(size)};
}

// The source or destination of a copy. The address is checked again when the copy runs, in case the
// memory was freed in the meantime.
struct CopyEnd {
  Address address;
  std::size_t size;
  bool on_device;
  bool pinned = !on_device && find(pinned_blocks, address, size) != nullptr;

  std::byte* bytes() const {
    if (on_device) return device_bytes(address, size);
    require(address != 0 && address >> 52 != first_address >> 52, invalid_param,
            "a host address is null or is on the device");
    require(!pinned || find(pinned_blocks, address, size) != nullptr, invalid_param,
            "the pinned memory was freed");
    return reinterpret_cast<std::byte*>(address);
  }
};

struct Copy {
  CopyEnd to;
  CopyEnd from;

  void operator()() const { std::memmove(to.bytes(), from.bytes(), to.size); }
};

Copy checked_copy(void* to, std::size_t room, const void* from, std::size_t size,
                  std::int32_t kind) {
  require(kind >= host_to_host && kind <= device_to_device, invalid_param, "the kind is unknown");
  require(size <= room, invalid_param, "count is more than destMax");
  const Copy copy{{address_of(to), size, kind == host_to_device || kind == device_to_device},
                  {address_of(from), size, kind == device_to_host || kind == device_to_device}};
  copy.to.bytes();
  copy.from.bytes();
  return copy;
}

}  // namespace

std::byte* device_bytes(Address address, std::size_t size) {
  std::byte* bytes = find(device_blocks, address, size);
  if (bytes == nullptr) {
    fail(rt_param_invalid, std::to_string(size) + " bytes are not inside live device memory");
  }
  return bytes;
}

void scribble(Address address, std::size_t size) {
  std::memset(device_bytes(address, size), 0xff, size);
}

CANN_API int aclrtMalloc(void** pointer, std::size_t size, std::int32_t /*policy*/) {
  return enter(__func__, Needs::context, [&] {
    require(size <= capacity - bytes_in_use, rt_out_of_memory, "the device is out of memory");
    result(pointer) = reinterpret_cast<void*>(next_address);
    device_blocks.emplace(next_address, new_block(size));
    scribble(next_address, size);
    next_address += (size / spacing + 2) * spacing;
    bytes_in_use += size;
    count_live("device allocation", 1);
  });
}

// Frees at once, without waiting: queued work that uses the memory then fails.
CANN_API int aclrtFree(void* pointer) {
  return enter(__func__, Needs::release, [&] {
    const auto block = device_blocks.find(address_of(pointer));
    require(block != device_blocks.end(), invalid_param, "the pointer is not from aclrtMalloc");
    bytes_in_use -= block->second.size;
    device_blocks.erase(block);
    count_live("device allocation", -1);
  });
}

CANN_API int aclrtMallocHost(void** pointer, std::size_t size) {
  return enter(__func__, Needs::context, [&] {
    Block block = new_block(size);
    result(pointer) = block.bytes.get();
    pinned_blocks.emplace(address_of(*pointer), std::move(block));
    count_live("pinned allocation", 1);
  });
}

CANN_API int aclrtFreeHost(void* pointer) {
  return enter(__func__, Needs::release, [&] {
    require(pinned_blocks.erase(address_of(pointer)) == 1, invalid_param,
            "the pointer is not from aclrtMallocHost");
    count_live("pinned allocation", -1);
  });
}

CANN_API int aclrtGetDeviceInfo(std::uint32_t device, std::int32_t attribute, std::int64_t* value) {
  return enter(__func__, Needs::init, [&] {
    constexpr std::int32_t cores = 101;
    constexpr std::int32_t memory_size = 301;
    require(device == 0, rt_invalid_device, "the only device is 0");
    require(attribute == cores || attribute == memory_size, rt_not_supported,
            "the attribute is not emulated");
    result(value) = attribute == cores ? 20 : capacity;
  });
}

// Copies at once, without waiting for any stream.
CANN_API int aclrtMemcpy(void* to, std::size_t room, const void* from, std::size_t size,
                         std::int32_t kind) {
  return enter(__func__, Needs::context, [&] {
    check_capture_allows_blocking_copy();
    checked_copy(to, room, from, size, kind)();
  });
}

// With host memory that is not pinned, this returns only when the copy is done.
CANN_API int aclrtMemcpyAsync(void* to, std::size_t room, const void* from, std::size_t size,
                              std::int32_t kind, Handle stream) {
  return enter(__func__, Needs::context, [&] {
    require(kind != host_to_host, rt_not_supported, "a copy within the host cannot be queued");
    const Copy copy = checked_copy(to, room, from, size, kind);
    const CopyEnd& host = kind == host_to_device ? copy.from : copy.to;
    const bool blocks = !host.on_device && !host.pinned;
    if (blocks) check_capture_allows_blocking_copy();
    enqueue(stream, "aclrtMemcpyAsync", copy);
    if (blocks) synchronise(stream);
  });
}

CANN_API int aclrtMemsetAsync(void* to, std::size_t room, std::int32_t value, std::size_t size,
                              Handle stream) {
  return enter(__func__, Needs::context, [&] {
    require(size <= room, invalid_param, "count is more than maxCount");
    device_bytes(address_of(to), size);
    enqueue(stream, "aclrtMemsetAsync",
            [=] { std::memset(device_bytes(address_of(to), size), value, size); });
  });
}

}  // namespace emulator
