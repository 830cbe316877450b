// How solve and cholesky cut a matrix into blocks, and how many threads share it.
#pragma once

#include "cpu/factor/slabs.hpp"

namespace oprack::blas {

template <class T>
struct Blocking {
  double cost;  // the cost of one matrix
  Team team;
  int64_t block;  // columns that are factored together
  int64_t chunk;  // columns that are updated together

  // Each of `count` matrices is n x width, and takes `products` multiplications. One thread of a
  // team factors each block, in about the time that another takes to update `blocks_per_thread`
  // blocks.
  Blocking(const sdk::Host& host, int64_t count, int64_t n, int64_t width, double products,
           int64_t blocks_per_thread)
      : cost(cost_of_products<T>(products) + 2 * cost_of_reading<T>(n + 4, width + 400)),
        team(team_for(host, count, cost / static_cast<double>(ceil_div(n + 1, narrowest)))),
        block(team.size() > 1 ? shared_block(n, width, blocks_per_thread * team.size())
                              : lone_block(n)),
        chunk(team.size() > 1
                  ? block
                  : round_up(std::max(std::min(width, cached_width<T>(host, block)), block),
                             panel_width<T>)) {}

 private:
  static constexpr int64_t narrowest = 48;

  // Wide blocks make the updates efficient, but are slow to factor.
  static int64_t lone_block(int64_t n) { return n < 480 ? narrowest : n < 1500 ? 96 : 192; }

  // A slab of few rows must be wide to be worth a task.
  static int64_t shared_block(int64_t n, int64_t width, int64_t least_count) {
    const int64_t widest = std::max<int64_t>(256, (32 << 10) / std::max<int64_t>(n, 1));
    int64_t block = 32;
    while (2 * block <= std::min(widest, width / std::max<int64_t>(least_count, 12))) block *= 2;
    return block;
  }
};

}  // namespace oprack::blas
