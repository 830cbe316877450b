// Each thread reduces its packets in registers. The threads of a team then combine their results
// in a tree, through shared memory.
#include "cuda/reduce_function.hpp"

namespace oprack::elementwise::cuda {
namespace {

using sdk::cuda::Aligned;

template <class Element>
struct Packet {
  static constexpr int length = packet_length(sizeof(Element));
  // Loading a packet as words postpones unpacking, so several loads can be in flight at once.
  using Words = sdk::conditional_t<sizeof(Element) == 1, uint2, uint4>;

  Element items[length];
};

// Reduces one thread's share of the steps from `step` to `end`. In an unaligned packet, only the
// first `count` elements exist.
template <bool is_aligned, class J, int length>
__device__ __forceinline__ void join_steps(const ReduceArguments& arguments, J joiner,
                                           const Aligned<typename J::Element>* x, int count,
                                           int64_t step, int64_t end,
                                           typename J::Value (&sums)[length]) {
  using Element = typename J::Element;
  using Words = typename Packet<Element>::Words;
  Packet<Element> padding;
#pragma unroll
  for (Element& item : padding.items) item = sdk::narrow<Element>(joiner.flipped(J::identity()));

  const int64_t row = step >= arguments.row_steps ? step / arguments.row_steps : 0;
  int64_t inner = step - row * arguments.row_steps;
  x += row * arguments.outer.stride + inner * arguments.step_stride;
  for (int left = static_cast<int>(end - step); left > 0;) {
    sdk::conditional_t<is_aligned, Words, Packet<Element>> loaded[reduce_unroll];
#pragma unroll
    for (auto& packet : loaded) {
      if constexpr (is_aligned) {
        packet = left > 0 ? *reinterpret_cast<const Words*>(x) : sdk::reinterpret<Words>(padding);
      } else {
#pragma unroll
        for (int k = 0; k < length; ++k) {
          Aligned<Element> item{padding.items[k]};
          if (left > 0 && k < count) item = x[k * arguments.spread_stride];
          packet.items[k] = item.value;
        }
      }
      left -= 1 << arguments.team_bits;
      inner += arguments.advance_steps;
      x += arguments.advance_stride;
      if (inner >= arguments.row_steps) {
        inner -= arguments.row_steps;
        x += arguments.carry_stride;
      }
    }
    static_assert(reduce_unroll == 4);
#pragma unroll
    for (int k = 0; k < length; ++k) {
      const auto value = [&](int i) {
        return joiner.flipped(sdk::widen(sdk::reinterpret<Packet<Element>>(loaded[i]).items[k]));
      };
      sums[k] = J::join(sums[k], J::join(J::join(value(0), value(1)), J::join(value(2), value(3))));
    }
  }
}

// Reduces the elements that follow the last whole packet of each row. They belong to the part that
// holds the row's last step.
template <class J>
__device__ typename J::Value joined_tails(const ReduceArguments& arguments, J joiner,
                                          const Aligned<typename J::Element>* x, int member,
                                          int64_t begin, int64_t end) {
  const int64_t first = arguments.row_steps * Packet<typename J::Element>::length;
  const int64_t end_row = end / arguments.row_steps;
  typename J::Value sum = J::identity();
  for (int64_t row = begin / arguments.row_steps + member; row < end_row;
       row += 1 << arguments.team_bits) {
    typename J::Value tail = J::identity();
#pragma unroll 1
    for (int64_t i = first; i < arguments.inner.extent; ++i) {
      const auto item = x[row * arguments.outer.stride + i * arguments.inner.stride];
      tail = J::join(tail, joiner.flipped(sdk::widen(item.value)));
    }
    sum = J::join(sum, tail);
  }
  return sum;
}

template <class J>
__global__ void __launch_bounds__(reduce_threads)
    reduce(const __grid_constant__ ReduceArguments arguments) {
  using Value = typename J::Value;
  constexpr int length = Packet<typename J::Element>::length;
  const J joiner(arguments.flip_code);
  const bool is_along = arguments.is_along;

  // Neighbouring threads load neighbouring packets.
  const int thread = static_cast<int>(threadIdx.x);
  const int team = 1 << arguments.team_bits;
  const int teams = reduce_threads >> arguments.team_bits;
  const int member =
      is_along ? thread & (team - 1) : thread >> (reduce_thread_bits - arguments.team_bits);
  const int64_t item = int64_t{blockIdx.x} * teams +
                       (is_along ? thread >> arguments.team_bits : thread & (teams - 1));

  int64_t rest = arguments.kept_rank > 1 ? item / arguments.row_items : 0;
  const int64_t column = item - rest * arguments.row_items;
  // The thread's results are `gap` apart along kept[0].
  const int64_t first = !is_along && arguments.is_aligned ? column * length : column;
  const int64_t gap = arguments.is_aligned ? 1 : arguments.row_items;
  int count = 1;
#pragma unroll
  for (int k = 1; k < length; ++k) count += !is_along && first + k * gap < arguments.kept[0].extent;
  int64_t offset = first * arguments.kept[0].stride;
  int64_t out_offset =
      first * arguments.kept[0].out_stride + blockIdx.y * arguments.part_out_stride;
#pragma unroll 1
  for (int i = 1; i < arguments.kept_rank; ++i) {
    const ReduceAxis& axis = arguments.kept[i];
    const int64_t next = i + 1 < arguments.kept_rank ? rest / axis.extent : 0;
    offset += (rest - next * axis.extent) * axis.stride;
    out_offset += (rest - next * axis.extent) * axis.out_stride;
    rest = next;
  }

  Value sums[length];
#pragma unroll
  for (Value& sum : sums) sum = J::identity();
  if (item < arguments.items) {
    const auto* x = static_cast<const Aligned<typename J::Element>*>(arguments.x) + offset;
    const int64_t begin = blockIdx.y * arguments.part_steps;
    const int64_t end = min(begin + arguments.part_steps, arguments.steps);
    if (arguments.is_aligned) {
      join_steps<true>(arguments, joiner, x, length, begin + member, end, sums);
    } else {
      join_steps<false>(arguments, joiner, x, is_along ? length : count, begin + member, end, sums);
    }
    if (is_along) {
#pragma unroll
      for (int k = 1; k < length; ++k) sums[0] = J::join(sums[0], sums[k]);
      if (arguments.inner.extent % length != 0) {
        sums[0] = J::join(sums[0], joined_tails(arguments, joiner, x, member, begin, end));
      }
    }
  }

  __shared__ Aligned<Value> shared[length][reduce_threads];
#pragma unroll 1
  for (int half = team / 2; half > 0; half /= 2) {
#pragma unroll
    for (int k = 0; k < length; ++k) {
      if (k < count && member >= half && member < 2 * half) shared[k][thread].value = sums[k];
    }
    __syncthreads();
    const int other = thread + (is_along ? half : half * teams);
#pragma unroll
    for (int k = 0; k < length; ++k) {
      if (k < count && member < half) sums[k] = J::join(sums[k], shared[k][other].value);
    }
  }

  if (member > 0 || item >= arguments.items) return;
  const int64_t out_gap = gap * arguments.kept[0].out_stride;
#pragma unroll
  for (int k = 0; k < length; ++k) {
    if (k >= count) break;
    store_result(arguments.out, out_offset + k * out_gap, arguments.out_dtype,
                 joiner.flipped(sums[k]));
  }
}

}  // namespace

ReduceFunction reduce_function(const JoinerChoice& choice) {
  return choice.visit([]<class J>(J) { return ReduceFunction(reduce<J>, reduce_threads); });
}

}  // namespace oprack::elementwise::cuda
