// The positions and choices of top_k's arguments, which its schema and its kernel share.
#pragma once

namespace stats {

enum TopKAttribute { top_k_count, top_k_order };
enum TopKOutput { top_k_values, top_k_indices };
enum class Order { largest, smallest };

}  // namespace stats
