// The CPU kernel of stats.top_k: each thread sorts a row's indices in its share of the workspace.
#include <cmath>
#include <numeric>
#include <oprack/sdk/kernel.hpp>

#include "arguments.hpp"

namespace stats {
namespace {

using namespace oprack::sdk;

class TopK {
 public:
  explicit TopK(const Request& request)
      : host_(request.host()),
        x_(request.input(0)),
        values_(request.output(top_k_values)),
        indices_(request.output(top_k_indices)),
        order_(request.choice<Order>(top_k_order)) {}

  uint64_t workspace_bytes() const {
    return host_.thread_count() * extent(x_, -1) * sizeof(int64_t);
  }

  void launch(const Launch& launch) const {
    host_.parallel_for(element_count(x_, 1), [&](int64_t row, int worker) {
      int64_t* places = launch.workspace<int64_t>() + worker * extent(x_, -1);
      with_element_type<float, double>(x_.dtype,
                                       [&]<class T>(T) { select<T>(launch, row, places); });
    });
  }

 private:
  template <class T>
  void select(const Launch& launch, int64_t row, int64_t* places) const {
    const T* x = launch.input<T>(0) + offset_of(x_, row, 1);
    const auto at = [&](int64_t i) { return x[i * stride(x_, -1)]; };
    const auto is_less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    const auto comes_first = [&](int64_t i, int64_t j) {
      if (is_less(at(i), at(j))) return order_ == Order::smallest;
      return is_less(at(j), at(i)) ? order_ == Order::largest : i < j;
    };
    const int64_t n = extent(x_, -1);
    const int64_t k = extent(values_, -1);
    std::iota(places, places + n, int64_t{0});
    std::partial_sort(places, places + k, places + n, comes_first);

    T* values = launch.output<T>(top_k_values) + offset_of(values_, row, 1);
    int64_t* indices = launch.output<int64_t>(top_k_indices) + offset_of(indices_, row, 1);
    for (int64_t i = 0; i < k; ++i) {
      values[i * stride(values_, -1)] = at(places[i]);
      indices[i * stride(indices_, -1)] = places[i];
    }
  }

  Host host_;
  Layout x_, values_, indices_;
  Order order_;
};

OPRACK_KERNEL(TopK, .op = "stats.top_k");

}  // namespace
}  // namespace stats
