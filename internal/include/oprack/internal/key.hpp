// The key of a cache entry: a list of words that is hashed as it grows. A typical key stays on the
// stack, so looking a plan up allocates nothing.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <string_view>
#include <vector>

#include "oprack/abi/layout.h"
#include "oprack/abi/value.h"

namespace oprack::internal {

class Key {
 public:
  Key() {}  // NOLINT(modernize-use-equals-default): `Key()` must not zero the buffer
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

  // Empties the key, and keeps its storage.
  void clear() { size_ = hash_ = 0; }

  void add(uint64_t word) {
    if (size_ == capacity_) [[unlikely]] {
      grow();
    }
    words_[size_++] = word;
    hash_ = std::rotl(hash_, 7) + word * 0x9e3779b97f4a7c15;
  }
  void add_pointer(const void* pointer) { add(reinterpret_cast<uintptr_t>(pointer)); }
  void add_text(std::string_view text) {
    add(text.size());
    for (size_t at = 0; at < text.size(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      for (const unsigned char letter : text.substr(at, sizeof word)) word = word << 8 | letter;
      add(word);
    }
  }
  // Numbers are compared by their bits: -0 differs from 0, and a NaN equals itself.
  void add_scalar(const oprack_scalar& scalar) {
    for (const uint64_t word : std::bit_cast<std::array<uint64_t, 3>>(scalar)) add(word);
  }
  void add_dtype_and_rank(const oprack_layout& layout) {
    add(uint64_t{std::bit_cast<uint32_t>(layout.dtype)} << 32 | layout.rank);
  }
  // A null layout stands for an operand that was left out.
  void add_layout(const oprack_layout* layout) {
    if (!layout) return add(0);
    add_dtype_and_rank(*layout);
    for (int axis = 0; axis < layout->rank; ++axis) {
      add(layout->shape[axis]);
      add(layout->strides[axis]);
    }
  }
  // The value may be one that no schema has checked yet, so its pointers may be null.
  void add_value(const oprack_value& value) {
    add(value.kind);
    if (value.kind == OPRACK_KIND_STRING) {
      value.text ? add_text(value.text) : add(UINT64_MAX);
    } else if (value.kind == OPRACK_KIND_INTEGER_LIST || value.kind == OPRACK_KIND_MODES) {
      add(value.item_count);
      for (int64_t i = 0; value.items && i < value.item_count; ++i) add(value.items[i]);
    } else if (value.kind == OPRACK_KIND_DTYPE) {
      add(std::bit_cast<uint32_t>(value.dtype));
    } else {
      add_scalar(value.number);
    }
  }

  uint64_t hash() const { return hash_; }
  std::span<const uint64_t> words() const { return {words_, size_}; }

 private:
  [[gnu::noinline]] void grow() {
    if (many_.empty()) many_.assign(words_, words_ + size_);
    many_.resize(2 * capacity_);
    capacity_ = many_.size();
    words_ = many_.data();
  }

  uint64_t few_[128];
  uint64_t* words_ = few_;
  size_t capacity_ = std::size(few_);
  size_t size_ = 0;
  uint64_t hash_ = 0;
  std::vector<uint64_t> many_;
};

}  // namespace oprack::internal
