// The interface of the CPU's complex FFTs, and the tables that several of them use.
#pragma once

#include <memory>
#include <vector>

#include "common/roots.hpp"
#include "common/steps.hpp"
#include "cpu/mover.hpp"
#include "oprack/sdk/team.hpp"

namespace oprack::signal::cpu {

struct Lines {
  int64_t length;
  int64_t count;  // the most lines that one run takes
  bool inverse;
};

// A transform multiplies its input by `before`, and its output by `after`.
template <class T>
struct Scales {
  T before = 1;
  T after = 1;
};

// The addresses to prefetch from during a transform, or 0 for none.
struct Ahead {
  uintptr_t output = 0;
  uintptr_t input = 0;
};

// The operands of one run. A row is a line. The arrays need no alignment.
template <class T>
struct Block {
  const sdk::complex<T>* from;
  Strides in;
  sdk::complex<T>* to;
  Strides out;
  int64_t count;
  Scales<T> scales = {};
  Ahead ahead = {};
};

template <class T>
class ComplexFft {
 public:
  // The team shares the work within each long line.
  static std::unique_ptr<ComplexFft> plan(const Lines& lines, const sdk::Team& team);

  virtual ~ComplexFft() = default;
  virtual uint64_t scratch_bytes() const = 0;
  virtual uint64_t held_bytes() const = 0;
  // If this is false, the column strides must be 1.
  virtual bool takes_strides() const { return false; }
  virtual bool runs_in_place() const { return true; }
  virtual void run(const Block<T>& block, char* scratch) const = 0;
};

template <class... Vectors>
uint64_t table_bytes(const Vectors&... tables) {
  return (... + (tables.capacity() * sizeof(tables[0])));
}

// The tables of Bluestein's algorithm; see `chirp_of`.
template <class T>
struct Chirp {
  Chirp(int64_t length, bool inverse, const sdk::Team& team);

  static int64_t padded_length(int64_t length) { return quick_length(2 * length - 1); }
  uint64_t held_bytes() const { return table_bytes(factors, response); }

  std::vector<sdk::complex<T>> factors;
  std::vector<sdk::complex<T>> response;  // the spectrum of `chirp_filter`
};

// Threads can share a line of at least this length.
inline constexpr int64_t long_line = 1 << 15;

}  // namespace oprack::signal::cpu
