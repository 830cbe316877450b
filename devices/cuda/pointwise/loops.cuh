// The loops of a generated kernel. NVRTC compiles this text with no headers, together with a
// generated `Program` (the parameter `P`) that holds the formulas and the constants of a Variant
// (schedule.hpp). In both loops a thread loads all its elements into registers, computes, and
// stores. Operands are numbered inputs first. Index arithmetic is unsigned, and offsets are signed.
namespace loops {

template <int bytes>
struct alignas(bytes) Chunk {
  unsigned words[bytes / 4];
};
template <>
struct Chunk<2> {
  unsigned short word;
};
template <>
struct Chunk<1> {
  unsigned char word;
};

struct Scalar {
  double real;
  double imag;
  long long integer;
};

// What changes from one launch to the next.
template <class P>
struct Arguments {
  char* pointers[P::operands];
  unsigned long long use_vectors;
  Scalar scalars[P::scalars + (P::scalars == 0)];
};

template <int first, int end, class Body>
__forceinline__ void for_each(const Body& body) {
  if constexpr (first < end) {
    body.template operator()<first>();
    for_each<first + 1, end>(body);
  }
}

// Calls `move<operand, is_fast>()` for each operand. A single branch holds all the calls, so that
// their loads are in flight together.
template <int first, int end, class Move>
__forceinline__ void move_all(bool is_fast, const Move& move) {
  if (is_fast) {
    for_each<first, end>([&]<int i>() { move.template operator()<i, true>(); });
  } else {
    for_each<first, end>([&]<int i>() { move.template operator()<i, false>(); });
  }
}

template <class P, int i, int count = 1>
__forceinline__ Chunk<count * P::sizes[i]>& memory(const Arguments<P>& arguments,
                                                   typename P::Index offset) {
  const long long elements = static_cast<typename P::Offset>(offset);
  return *reinterpret_cast<Chunk<count * P::sizes[i]>*>(arguments.pointers[i] +
                                                        elements * P::sizes[i]);
}

// A thread's elements of each operand. Those past the tensor's end are zeros, and are never stored.
// The recursion ends on `is_end`, because NVRTC before 12.4 cannot specialise on `P::operands`.
template <class P, int i = 0, bool is_end = (i == P::operands)>
struct Registers : Registers<P, i + 1> {
  Chunk<P::sizes[i]> values[P::width * P::rounds];
};
template <class P, int i>
struct Registers<P, i, true> {};

template <int i, class P>
__forceinline__ auto& held(Registers<P>& registers, int element) {
  return static_cast<Registers<P, i>&>(registers).values[element];
}

template <class P>
__forceinline__ void compute(Registers<P>& registers, const Scalar* scalars) {
#pragma unroll
  for (int element = 0; element < P::width * P::rounds; ++element) {
    void* values[P::operands];
    for_each<0, P::operands>([&]<int i>() {
      // A repeated input is read once for each pack.
      values[i] = &held<i>(registers, P::repeated[i] ? element - element % P::width : element);
    });
    P::apply(values, scalars);
  }
}

template <class Index>
struct Divisor {
  Index value;
  Index multiplier;
  Index shift;

  // Division by a magic multiplier, which is exact if the top bit of `n` is clear.
  __forceinline__ Index divide(Index n) const {
    if constexpr (sizeof(Index) == 4) {
      return (__umulhi(n, multiplier) + n) >> shift;
    } else {
      return (__umul64hi(n, multiplier) + n) >> shift;
    }
  }
};

// The axes of a loop, innermost first.
template <class P>
struct Axes {
  using Index = typename P::Index;
  Index rank;
  Divisor<Index> extents[P::axis_limit];
  Index strides[P::operands][P::axis_limit];

  // Sums each operand's offset, and calls `visit(axis, coordinate)` for each axis.
  template <class Visit>
  __forceinline__ void locate(Index index, Index* offsets, const Visit& visit) const {
#pragma unroll(P::axis_limit <= 4 ? P::axis_limit : 1)
    for (unsigned axis = 0; axis < P::axis_limit; ++axis) {
      if (axis > 0 && axis >= rank) break;
      const Index outer = P::axis_limit == 1 ? 0 : extents[axis].divide(index);
      const Index coordinate = index - outer * extents[axis].value;
      for_each<0, P::operands>([&]<int i>() { offsets[i] += coordinate * strides[i][axis]; });
      visit(axis, coordinate);
      index = outer;
    }
  }
};

// The row loop. Each row, along the innermost axis, is dealt into packs of `width` elements, and a
// thread takes one pack in each round. With vectors, a pack's elements are neighbours. Without,
// they lie far apart, so that neighbouring threads still touch neighbouring elements.
template <class P>
struct Rows {
  using Index = typename P::Index;
  Axes<P> axes;  // axis 0 counts packs, and its strides are 0
  Index pack_count;
  Index row_length;
  Index row_strides[P::operands];

  __forceinline__ void run(const Arguments<P>& arguments) const {
    const bool use_vectors = P::width > 1 && arguments.use_vectors != 0;
    const Index spacing = use_vectors ? 1 : axes.extents[0].value;
    Index starts[P::rounds];
    Index offsets[P::rounds][P::operands] = {};
    bool all_vectors = use_vectors;
#pragma unroll
    for (int round = 0; round < P::rounds; ++round) {
      const Index pack = (Index{blockIdx.x} * P::rounds + round) * P::threads + threadIdx.x;
      Index& start = starts[round];
      axes.locate(pack, offsets[round], [&](unsigned axis, Index coordinate) {
        if (axis == 0) start = use_vectors ? coordinate * P::width : coordinate;
      });
      if (pack >= pack_count) start = row_length;
      all_vectors &= start + P::width <= row_length;
    }

    Registers<P> registers = {};
    const auto move = [&]<int i, bool as_vectors>() {
      constexpr int count = P::repeated[i] ? 1 : P::width;
#pragma unroll
      for (int round = 0; round < P::rounds; ++round) {
        auto* values = &held<i>(registers, round * P::width);
        if constexpr (as_vectors) {
          const Index offset = offsets[round][i] + (P::repeated[i] ? 0 : starts[round]);
          transfer<i>(values, memory<P, i, count>(arguments, offset));
        } else {
#pragma unroll
          for (int element = 0; element < count; ++element) {
            const Index position = starts[round] + element * spacing;
            const Index offset = offsets[round][i] + position * row_strides[i];
            if (position < row_length)
              transfer<i>(values + element, memory<P, i>(arguments, offset));
          }
        }
      }
    };
    move_all<0, P::inputs>(all_vectors, move);
    compute(registers, arguments.scalars);
    move_all<P::inputs, P::operands>(all_vectors, move);
  }

  // Loads an input or stores an output, in one access.
  template <int i, class Whole>
  __forceinline__ static void transfer(Chunk<P::sizes[i]>* values, Whole& place) {
    Whole whole;
    if constexpr (i < P::inputs) {
      whole = place;
      memcpy(values, &whole, sizeof whole);
    } else {
      memcpy(&whole, values, sizeof whole);
      place = whole;
    }
  }
};

// A function of a position in a tile that is linear in the position's bits: each set bit adds one
// term. The low bits of a position are the thread's number, and the high bits are the round's.
template <class P>
struct BitTerms {
  using Index = typename P::Index;
  Index terms[P::place_bits];

  __forceinline__ Index sum(unsigned place) const {
    Index total = 0;
#pragma unroll
    for (int bit = 0; bit < P::place_bits; ++bit) total += (place >> bit & 1) * terms[bit];
    return total;
  }
  __forceinline__ unsigned exclusive_or(unsigned place) const {
    unsigned total = 0;
#pragma unroll
    for (int bit = 0; bit < P::place_bits; ++bit) total ^= (place >> bit & 1) * terms[bit];
    return total;
  }
};

// The tile loop, a generalised tiled transpose. A thread block takes a box whose sides are powers
// of two. It reads each staged input in that input's memory order, so that loads coalesce, and
// permutes the input to the first output's order through shared memory.
template <class P>
struct Tiles {
  using Index = typename P::Index;
  // A place's coordinates are fields of one word. Each has a guard bit above it, which survives
  // the subtraction from the last valid coordinate only if the place is inside the tensor.
  struct Side {
    Index tensor_extent;
    Index length;
    Index field_shift;
  };
  struct Staging {
    BitTerms<P> coordinates;
    BitTerms<P> write_slots;  // in bytes of shared memory
    BitTerms<P> read_slots;
  };

  Axes<P> axes;  // these count tiles
  Side sides[P::axis_limit];
  Index guards;
  BitTerms<P> coordinates;
  BitTerms<P> steps[P::operands];
  Staging stagings[P::staged_count];

  __forceinline__ void run(const Arguments<P>& arguments) const {
    Index origins[P::operands] = {};
    unsigned last = guards;
    bool is_whole = true;
    axes.locate(blockIdx.x, origins, [&](unsigned axis, Index coordinate) {
      const Side& side = sides[axis];
      const Index left = side.tensor_extent - coordinate * side.length;
      is_whole &= left >= side.length;
      last |= ((left < side.length ? left : side.length) - 1) << side.field_shift;
    });

    const unsigned thread = threadIdx.x % P::threads;
    Registers<P> registers = {};
    const auto move = [&]<int i, bool whole>() {
      constexpr int staging = P::stagings[i];
      const BitTerms<P>& order = staging < 0 ? coordinates : stagings[staging].coordinates;
      const unsigned room = last - order.sum(thread);
      const Index origin = origins[i] + steps[i].sum(thread);
#pragma unroll
      for (int round = 0; round < P::rounds; ++round) {
        const unsigned lost_guards = ~(room - order.sum(round * P::threads)) & guards;
        if (!whole && lost_guards != 0) continue;
        auto& place = memory<P, i>(arguments, origin + steps[i].sum(round * P::threads));
        if constexpr (i < P::inputs) {
          held<i>(registers, round) = place;
        } else {
          place = held<i>(registers, round);
        }
      }
    };

    __shared__ Chunk<16> shared[P::shared_bytes / 16];
    const auto exchange = [&]<bool is_write>() {
      for_each<0, P::inputs>([&]<int i>() {
        if constexpr (constexpr int staging = P::stagings[i]; staging >= 0) {
          constexpr int start = P::shared_offsets[i];
          const auto& slots =
              is_write ? stagings[staging].write_slots : stagings[staging].read_slots;
          const unsigned own = slots.exclusive_or(thread);
#pragma unroll
          for (int round = 0; round < P::rounds; ++round) {
            auto& slot = *reinterpret_cast<Chunk<P::sizes[i]>*>(
                reinterpret_cast<char*>(shared) + start +
                (own ^ slots.exclusive_or(round * P::threads)));
            if constexpr (is_write) {
              slot = held<i>(registers, round);
            } else {
              held<i>(registers, round) = slot;
            }
          }
        }
      });
    };

    move_all<0, P::inputs>(is_whole, move);
    exchange.template operator()<true>();
    __syncthreads();
    exchange.template operator()<false>();
    compute(registers, arguments.scalars);
    move_all<P::inputs, P::operands>(is_whole, move);
  }
};

}  // namespace loops
