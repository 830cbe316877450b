// Random choices that a seed fixes, whatever the standard library.
#pragma once

#include <random>

namespace oprack::test {

// The order in which arguments are evaluated is unspecified, so no call may draw in two arguments.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % count); }
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  // Uniform in [0, 1).
  double share() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  template <class Items>
  auto pick(const Items& items) {
    return items[below(std::ssize(items))];
  }
  template <class Items>
  void shuffle(Items& items) {
    for (int64_t i = 1; i < std::ssize(items); ++i) std::swap(items[i], items[below(i + 1)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace oprack::test
