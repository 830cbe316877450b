// A bounded cache, whose keys are built on the stack. The GIL guards it.
#pragma once

#include <array>
#include <bit>
#include <unordered_map>

#include "operand.hpp"

namespace oprack::python {

class Key {
 public:
  Key() = default;
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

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
  void add_scalar(const oprack_scalar& scalar) {
    for (const uint64_t word : std::bit_cast<std::array<uint64_t, 3>>(scalar)) add(word);
  }
  void add_dtype_and_rank(const Layout& layout) {
    add(uint64_t{std::bit_cast<uint32_t>(layout.dtype)} << 32 | layout.rank);
  }
  void add_layout(const Operand& operand) {
    if (operand.kind == Kind::absent) return add(0);
    const Layout& layout = operand.layout;
    add_dtype_and_rank(layout);
    for (int axis = 0; axis < layout.rank; ++axis) {
      add(layout.shape[axis]);
      add(layout.strides[axis]);
    }
  }

  uint64_t hash() const { return hash_; }
  std::span<const uint64_t> words() const { return {words_, size_}; }

 private:
  [[gnu::noinline]] void grow() {
    if (many_.empty()) many_.assign(words_, words_ + size_);
    many_.resize(capacity_ *= 2);
    words_ = many_.data();
  }

  uint64_t few_[64];
  uint64_t* words_ = few_;
  size_t capacity_ = std::size(few_);
  size_t size_ = 0;
  uint64_t hash_ = 0;
  std::vector<uint64_t> many_;
};

// Values are shared, since one may be dropped while another thread uses it.
template <class Value>
class Cache {
 public:
  explicit Cache(size_t capacity) : capacity_(capacity) {}

  size_t size() const { return entries_.size(); }

  std::shared_ptr<Value> find(const Key& key) {
    const auto found = entries_.find(key.hash());
    if (found == entries_.end() || !std::ranges::equal(found->second.key, key.words())) return {};
    found->second.last_use = ++clock_;
    return found->second.value;
  }

  // It replaces an entry of the same hash, or else, if there is no room, the one longest unused.
  void add(const Key& key, std::shared_ptr<Value> value) {
    // Destroying a value can run Python code, so it waits until the table is whole again.
    auto dropped = entries_.extract(key.hash());
    if (entries_.size() >= capacity_) {
      dropped = entries_.extract(std::ranges::min_element(
          entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    entries_[key.hash()] = {{key.words().begin(), key.words().end()}, std::move(value), ++clock_};
  }

 private:
  struct Entry {
    std::vector<uint64_t> key;
    std::shared_ptr<Value> value;
    uint64_t last_use = 0;
  };

  size_t capacity_;
  uint64_t clock_ = 0;
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace oprack::python
