// Teams of threads join packets in registers, and then each other's results in shared memory.
#include "cuda/reduce_function.hpp"

namespace oprack::elementwise::cuda {
namespace {

using sdk::cuda::Aligned;

template <class Element>
struct Packet {
  static constexpr int length = packet_length(sizeof(Element));
  Aligned<Element> items[length];
};

// Where the elements of packet `index` lie on an axis that holds `packets`.
struct Spread {
  int64_t first;
  int64_t gap;

  __device__ Spread(int64_t index, int64_t packets, int length, bool is_aligned)
      : first(is_aligned ? index * length : index), gap(is_aligned ? 1 : packets) {}
  __device__ int64_t operator[](int k) const { return first + k * gap; }
};

// Joins the steps from `step` to `end` that fall to one thread of a team.
template <class J, int length>
__device__ __forceinline__ void join_steps(const ReduceArguments& arguments, J joiner,
                                           const Aligned<typename J::Element>* x, int64_t column,
                                           int64_t step, int64_t end,
                                           typename J::Value (&sums)[length]) {
  using Element = typename J::Element;
  using Loaded = Aligned<Packet<Element>>;
  const Aligned<Element> padding{sdk::narrow<Element>(joiner.flipped(J::identity()))};
  const bool is_along = arguments.is_along;
  const ReduceAxis& axis = is_along ? arguments.inner : arguments.kept[0];
  const int64_t packets = is_along ? arguments.row_steps : arguments.row_items;
  const int64_t row_steps = arguments.row_steps;
  const int team = 1 << arguments.team_bits;
  // The position advances without dividing.
  const int team_rows = team >= row_steps ? team / static_cast<int>(row_steps) : 0;
  const int team_rest = team - team_rows * static_cast<int>(row_steps);
  const int64_t row = step >= row_steps ? step / row_steps : 0;
  int64_t inner = step - row * row_steps;
  x += row * arguments.outer.stride;

  for (int left = static_cast<int>(end - step); left > 0;) {
    Loaded loaded[reduce_unroll];
#pragma unroll
    for (Loaded& packet : loaded) {
      const Spread at(is_along ? inner : column, packets, length, arguments.is_aligned);
      const auto* from =
          x + at.first * axis.stride + (is_along ? 0 : inner * arguments.inner.stride);
      const int64_t room = left > 0 ? axis.extent - at.first : 0;
      if (arguments.is_aligned && room >= length) {
        packet = *reinterpret_cast<const Loaded*>(from);
      } else {
#pragma unroll
        for (int k = 0; k < length; ++k) {
          packet.value.items[k] = padding;
          if (k * at.gap < room) packet.value.items[k] = from[k * at.gap * axis.stride];
        }
      }
      left -= team;
      inner += team_rest;
      const bool carries = inner >= row_steps;
      if (carries) inner -= row_steps;
      x += (team_rows + carries) * arguments.outer.stride;
    }
    static_assert(reduce_unroll == 4);
#pragma unroll
    for (int k = 0; k < length; ++k) {
      const auto value = [&](int i) {
        return joiner.flipped(sdk::widen(loaded[i].value.items[k].value));
      };
      sums[k] = J::join(sums[k], J::join(J::join(value(0), value(1)), J::join(value(2), value(3))));
    }
  }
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
  const int member = is_along ? thread & (team - 1) : thread / teams;
  const int64_t item = int64_t{blockIdx.x} * teams +
                       (is_along ? thread >> arguments.team_bits : thread & (teams - 1));

  int64_t rest = arguments.kept_rank > 1 ? item / arguments.row_items : 0;
  const int64_t column = item - rest * arguments.row_items;
  int64_t offset = is_along ? column * arguments.kept[0].stride : 0;
  int64_t out_offset = blockIdx.y * arguments.part_out_stride;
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
    const int64_t begin = blockIdx.y * arguments.part_steps;
    join_steps(arguments, joiner,
               static_cast<const Aligned<typename J::Element>*>(arguments.x) + offset, column,
               begin + member, min(begin + arguments.part_steps, arguments.steps), sums);
  }

  __shared__ Aligned<Value> shared[length][reduce_threads];
#pragma unroll
  for (int k = length - 1; k >= 0; --k) {
    if (is_along && k > 0) {
      sums[0] = J::join(sums[0], sums[k]);
    } else {
      shared[k][thread].value = sums[k];
    }
  }
  const int count = is_along ? 1 : length;
  for (int half = team / 2; half > 0; half /= 2) {
    __syncthreads();
    const int other = thread + (is_along ? half : half * teams);
#pragma unroll 1
    for (int k = 0; k < count && member < half; ++k) {
      shared[k][thread].value = J::join(shared[k][thread].value, shared[k][other].value);
    }
  }

  if (member > 0 || item >= arguments.items) return;
  const Spread at(column, arguments.row_items, count, arguments.is_aligned);
#pragma unroll 1
  for (int k = 0; k < count && at[k] < arguments.kept[0].extent; ++k) {
    store_result(arguments.out, out_offset + at[k] * arguments.kept[0].out_stride,
                 arguments.out_dtype, joiner.flipped(shared[k][thread].value));
  }
}

}  // namespace

ReduceFunction reduce_function(const JoinerChoice& choice) {
  return choice.visit([]<class J>(J) { return ReduceFunction(reduce<J>, reduce_threads); });
}

}  // namespace oprack::elementwise::cuda
