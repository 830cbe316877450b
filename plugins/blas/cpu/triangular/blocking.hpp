// How the factorisations cut a matrix into blocks, and share it among threads.
#pragma once

#include "cpu/triangular/sweep.hpp"

namespace oprack::blas {

template <class T>
struct Blocking {
  static constexpr int64_t band = 32;  // rows that are copied in or out together

  int64_t block;  // columns that are factored together
  double cost;    // of one matrix
  Team team;
  int64_t chunk;  // columns that are updated together: whole panels, and at least a block

  // Each of `count` matrices is n x width, and takes so many multiplications.
  Blocking(const sdk::Host& host, int64_t count, int64_t n, int64_t width, double products)
      : block(block_for(n, ceil_div(host.thread_count(), count))),
        cost(cost_of_products<T>(products) + 2 * cost_of_reading<T>(n + 4, width + 400)),
        team(host, count, cost / static_cast<double>(ceil_div(n + 1, block))) {
    const int64_t share = team.size() > 1 ? width / (3 * team.size()) : width;
    chunk =
        round_up(std::max(std::min(share, cached_width<T>(host, block)), block), panel_width<T>);
  }

 private:
  // Wide blocks make efficient products, but one thread factors each while the others share the
  // rest.
  static int64_t block_for(int64_t n, int64_t threads) {
    const int64_t room = n / std::max<int64_t>(2 * threads, 5);
    return room < 96 ? 48 : room < 300 ? 96 : 192;
  }
};

}  // namespace oprack::blas
