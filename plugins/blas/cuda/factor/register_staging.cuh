// Moves whole square matrices between global and shared memory, and converts half types on the way.
#pragma once

#include "cuda/common/staging.cuh"

namespace oprack::blas::cuda {

// Moves one matrix, whose shared copy is row-major. A line is a row or column along the operand's
// dense axis. Lanes go along a line, and each group of lanes takes every `group_count`th line.
template <class T>
struct Stager {
  Aligned<T>* copy;
  int n, pitch;
  int lane, lane_count;
  int group, group_count;

  template <int lines_at_once>
  OPRACK_DEVICE void read(const Matrices& from, int64_t matrix) const {
    const Walk walk(from, matrix, pitch);
    with_same_kind<T>(from, [&](const auto* data) {
#pragma unroll 1
      for (int place = lane; place < n; place += lane_count) {
#pragma unroll 1
        for (int first = group; first < n; first += lines_at_once * group_count) {
          T values[lines_at_once];
#pragma unroll
          for (int i = 0; i < lines_at_once; ++i) {
            const int line = first + i * group_count;
            if (line < n) values[i] = load<T>(data + walk.global(line, place));
          }
#pragma unroll
          for (int i = 0; i < lines_at_once; ++i) {
            const int line = first + i * group_count;
            if (line < n) store(copy + walk.shared(line, place), values[i]);
          }
        }
      }
    });
  }

  OPRACK_DEVICE void write(const Matrices& to, int64_t matrix) const {
    const Walk walk(to, matrix, pitch);
    with_same_kind<T>(to, [&](auto* data) {
#pragma unroll 1
      for (int place = lane; place < n; place += lane_count) {
#pragma unroll 4
        for (int line = group; line < n; line += group_count) {
          store(data + walk.global(line, place), load<T>(copy + walk.shared(line, place)));
        }
      }
    });
  }

  struct Walk {
    int64_t first, across, along;
    int copy_across, copy_along;

    OPRACK_DEVICE Walk(const Matrices& operand, int64_t matrix, int pitch) {
      const bool by_rows = operand.is_row_major();
      first = operand.batch_offset(matrix);
      across = by_rows ? operand.row_stride : operand.column_stride;
      along = by_rows ? operand.column_stride : operand.row_stride;
      copy_across = by_rows ? pitch : 1;
      copy_along = by_rows ? 1 : pitch;
    }
    OPRACK_DEVICE int64_t global(int line, int place) const {
      return first + place * along + line * across;
    }
    OPRACK_DEVICE int shared(int line, int place) const {
      return line * copy_across + place * copy_along;
    }
  };
};

// Moves all of a warp's matrices at once, if they follow each other in memory with no gaps. Each
// lane moves at most `count` elements.
template <class T, int count>
struct PackedStager {
  Aligned<T>* copies;
  Divisor padding;  // element i has i / padding elements of padding before it
  int64_t first;
  int elements;

  OPRACK_DEVICE static int index(int i) { return i * warp_size + threadIdx.x % warp_size; }
  OPRACK_DEVICE Aligned<T>* copy(int i) const {
    return copies + index(i) + padding.quotient(index(i));
  }

  OPRACK_DEVICE void read(const Matrices& from) const {
    T values[count];
    with_same_kind<T>(from, [&](const auto* data) {
      data += first + index(0);
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (index(i) < elements) values[i] = load<T>(data + i * warp_size);
      }
    });
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (index(i) < elements) store(copy(i), values[i]);
    }
  }

  OPRACK_DEVICE void write(const Matrices& to) const {
    with_same_kind<T>(to, [&](auto* data) {
      data += first + index(0);
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (index(i) < elements) store(data + i * warp_size, load<T>(copy(i)));
      }
    });
  }
};

}  // namespace oprack::blas::cuda
