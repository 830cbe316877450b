// Lays arrays out in a kernel's workspace. A plan keeps the offsets, and a launch adds them to the
// address of the workspace that it is given.
#pragma once

#include <utility>

#include "oprack/sdk/layout.hpp"

namespace oprack::sdk {

// The core aligns every workspace to this many bytes.
inline constexpr int64_t workspace_alignment = 256;

class WorkspaceLayout {
 public:
  // Every array starts at a multiple of `alignment` bytes, which must divide `workspace_alignment`.
  explicit WorkspaceLayout(int64_t alignment = workspace_alignment) : alignment_(alignment) {}

  // Adds an array of `count` elements, or of bytes if `T` is left out. Returns its offset in bytes.
  template <class T = char>
  int64_t add(int64_t count) {
    const int64_t size = round_up(count * static_cast<int64_t>(sizeof(T)), alignment_);
    return std::exchange(bytes_, bytes_ + size);
  }
  // Adds an array whose layout has no gaps.
  int64_t add(const Layout& packed) { return add(element_count(packed) * size_of(packed.dtype)); }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t alignment_;
  int64_t bytes_ = 0;
};

// The array at an offset that `WorkspaceLayout::add` returned.
template <class T>
T* array_at(void* workspace, int64_t offset) {
  return reinterpret_cast<T*>(static_cast<char*>(workspace) + offset);
}

}  // namespace oprack::sdk
