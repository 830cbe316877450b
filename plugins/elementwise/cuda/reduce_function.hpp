// The device function of reduce, which reduces two axes.
#pragma once

#include "oprack/sdk/cuda.hpp"
#include "ops/reduce_problem.hpp"

namespace oprack::elementwise::cuda {

inline constexpr int reduce_thread_bits = 8;
inline constexpr int reduce_threads = 1 << reduce_thread_bits;
inline constexpr int reduce_unroll = 4;

// The elements that a thread loads at once.
OPRACK_HOST_DEVICE constexpr int packet_length(int64_t element_size) {
  return element_size == 1 ? 8 : static_cast<int>(16 / element_size);
}

// The grid's first axis counts groups of items, and its second the parts of their reductions. An
// item is one result or, if packets lie along kept[0], a packet of them. A step is one load.
struct ReduceArguments {
  const void* x;
  void* out;
  oprack_dtype out_dtype;
  int64_t flip_code;
  bool is_along;    // packets lie along `inner`
  bool is_aligned;  // so they are neighbours in memory; else each is spread over its axis
  int team_bits;    // 2^team_bits threads share an item
  int kept_rank;
  ReduceAxis kept[OPRACK_MAX_RANK];
  ReduceAxis inner, outer;
  int64_t row_items, items;  // along kept[0], and in all
  int64_t row_steps, steps;  // along `inner`, and in all
  int64_t part_steps, part_out_stride;
  int64_t step_stride;
  int64_t spread_stride;  // between the elements of a packet that is not aligned
  // From one step of a thread to its next, and what to add if that passes the end of a row.
  int64_t advance_steps, advance_stride, carry_stride;
};

using ReduceFunction = sdk::cuda::DeviceFunction<ReduceArguments>;
ReduceFunction reduce_function(const JoinerChoice& choice);

}  // namespace oprack::elementwise::cuda
