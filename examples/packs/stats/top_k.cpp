// The CPU kernel of stats.top_k: each thread sorts a row's indices in its share of the workspace.
#include <cmath>
#include <numeric>
#include <oprack/sdk/rows.hpp>
#include <optional>

namespace stats {
namespace {

using namespace oprack::sdk;

// The choices of the attribute `order`, as the schema lists them.
enum class Order { largest, smallest };

template <class T>
class TopK {
 public:
  explicit TopK(const Request& request)
      : x_(request, "x"),
        values_(request, "values"),
        order_(request.choice<Order>("order")),
        rows_(request, x_.layout(), extent(x_.layout(), -1), /*passes=*/16) {
    if (request.has_output("indices")) indices_.emplace(request, "indices");
  }

  uint64_t workspace_bytes() const { return rows_.workspace_bytes(); }

  void launch(const Launch& launch) const {
    rows_.for_each(launch, [&](RowIndex row, int64_t* places) {
      select(x_.row(launch, row), values_.row(launch, row), places);
      if (!indices_) return;
      const Row<int64_t> indices = indices_->row(launch, row);
      for (int64_t i = 0; i < indices.size; ++i) indices[i] = places[i];
    });
  }

 private:
  void select(Row<const T> x, Row<T> values, int64_t* places) const {
    const auto is_less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    const auto comes_first = [&](int64_t i, int64_t j) {
      if (is_less(x[i], x[j])) return order_ == Order::smallest;
      return is_less(x[j], x[i]) ? order_ == Order::largest : i < j;
    };
    std::iota(places, places + x.size, int64_t{0});
    std::partial_sort(places, places + values.size, places + x.size, comes_first);
    for (int64_t i = 0; i < values.size; ++i) values[i] = x[places[i]];
  }

  In<T> x_;
  Out<T> values_;
  std::optional<Out<int64_t>> indices_;
  Order order_;
  RowLoop<int64_t> rows_;
};

using AnyTopK = ByElementType<TopK, float, double>;
OPRACK_KERNEL(AnyTopK, .op = "stats.top_k", .schema_version = 2);

}  // namespace
}  // namespace stats
