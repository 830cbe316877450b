// Moves a strided matrix of elements, and converts and scales them on the way.
#pragma once

#include "oprack/sdk/dtype.hpp"

namespace oprack::signal::cpu {

// Strides count elements.
struct Strides {
  int64_t row;
  int64_t column = 1;
};

class Mover {
 public:
  // The arguments mean what the fields of Copy do.
  Mover(oprack_dtype from, oprack_dtype to, double scale = 1, bool multiplies = false);

  // `from` and `to` may be the same memory, if their strides are equal.
  void move(const void* from, Strides from_strides, void* to, Strides to_strides, int64_t rows,
            int64_t columns) const {
    if (columns > 0) function_(from, from_strides, to, to_strides, rows, columns, scale_);
  }
  void clear(void* to, Strides strides, int64_t rows, int64_t columns) const;

  int64_t source_size() const { return from_size_; }
  const void* source(const void* from, int64_t offset) const {
    return static_cast<const char*>(from) + offset * from_size_;
  }
  void* target(void* to, int64_t offset) const {
    return static_cast<char*>(to) + offset * to_size_;
  }

 private:
  using Function = void(const void*, Strides, void*, Strides, int64_t, int64_t, double);

  Function* function_;
  double scale_;
  int64_t from_size_;
  int64_t to_size_;
};

}  // namespace oprack::signal::cpu
