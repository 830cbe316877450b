// Lists where an array is not zero, so that a direct sum can skip silence and padding.
#pragma once

#include <cstdint>
#include <span>

namespace oprack::signal::cpu {

// The positions of the nonzero elements within a window, which slides forwards over the array.
class Nonzeros {
 public:
  // No list: any element may be nonzero.
  Nonzeros() = default;

  // Lists the elements from `begin` to `end` in `room`, unless a sample shows that few are zero. An
  // element is `parts` values.
  template <int parts, class T>
  static Nonzeros of(const T* values, int64_t begin, int64_t end, int64_t* room) {
    const auto is_zero = [&](int64_t i) {
      return values[i * parts] == 0 && values[i * parts + parts - 1] == 0;
    };
    constexpr int probes = 32;
    int zeros = 0;
    for (int i = 0; i < probes; ++i) zeros += is_zero(begin + (end - begin) * i / probes);
    if (zeros < 3) return {};
    Nonzeros list;
    list.first_ = list.last_ = room;
    for (int64_t i = begin; i < end; ++i) {
      *room = i;
      room += !is_zero(i);
    }
    list.end_ = room;
    return list;
  }

  bool is_listed() const { return end_ != nullptr; }

  // Returns the positions from `begin` to `end`. Neither bound may be below that of the last call.
  std::span<const int64_t> slide_to(int64_t begin, int64_t end) {
    while (first_ != end_ && *first_ < begin) ++first_;
    while (last_ != end_ && *last_ < end) ++last_;
    return {first_, last_};
  }

 private:
  const int64_t* first_ = nullptr;
  const int64_t* last_ = nullptr;
  const int64_t* end_ = nullptr;
};

}  // namespace oprack::signal::cpu
