// The device function of reduce. One launch reduces two axes, `inner` and `outer`.
//
// A packet is the group of elements that a thread loads at once, and a step is one such load. An
// item is one result or, if packets lie along kept[0], a packet of results. A team is the threads
// that share an item.
#pragma once

#include "oprack/sdk/cuda.hpp"
#include "ops/reduce_problem.hpp"

namespace oprack::elementwise::cuda {

inline constexpr int reduce_thread_bits = 8;
inline constexpr int reduce_threads = 1 << reduce_thread_bits;
inline constexpr int reduce_unroll = 4;

// The number of elements in a packet.
OPRACK_HOST_DEVICE constexpr int packet_length(int64_t element_size) {
  return element_size == 1 ? 8 : static_cast<int>(16 / element_size);
}

// The grid's first axis covers groups of items. Its second axis cuts each reduction into parts.
struct ReduceArguments {
  const void* x;
  void* out;
  oprack_dtype out_dtype;
  int64_t flip_code;
  bool is_along;    // packets lie along `inner`
  bool is_aligned;  // a packet is one vector load; otherwise its elements are `spread_stride` apart
  int team_bits;    // 2^team_bits threads share an item
  int kept_rank;
  ReduceAxis kept[OPRACK_MAX_RANK];
  ReduceAxis inner, outer;
  int64_t row_items, items;  // along kept[0], and in all
  int64_t row_steps, steps;  // along `inner`, and in all
  int64_t part_steps, part_out_stride;
  int64_t step_stride;
  int64_t spread_stride;
  // The distance from a thread's step to its next, and the correction after the end of a row.
  int64_t advance_steps, advance_stride, carry_stride;
};

using ReduceFunction = sdk::cuda::DeviceFunction<ReduceArguments>;
ReduceFunction reduce_function(const JoinerChoice& choice);

}  // namespace oprack::elementwise::cuda
