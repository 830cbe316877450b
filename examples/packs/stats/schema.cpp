// What stats.top_k takes and gives. The checks, the help and the signatures all derive from this.
#include <oprack/sdk/schema.hpp>

namespace stats {
namespace {

using namespace oprack::sdk;

void check_length(const Arguments& arguments, Outputs /*outputs*/) {
  const int64_t k = arguments.integer("k");
  const int64_t n = extent(arguments.input("x"), -1);
  if (k < 0 || k > n) invalid_argument("k must be from 0 to the rows' length, ", n, ", but is ", k);
}

OPRACK_OPERATOR(top_k, schema) {
  schema.summary("The k largest or smallest values of each row, in order")
      .details("NaN counts as the largest. Of equal values, the first comes first.")
      .version(2)
      .input({.name = "x", .help = "the rows", .dtypes = "f32 f64", .axes = "n"})
      .output({.name = "values", .help = "the values", .axes = "$k"})
      .output({.name = "indices",
               .help = "their places in the row",
               .dtype = "i64",
               .axes = "$k",
               .optional = true,
               .since_version = 2})
      .attribute({.name = "k", .help = "how many to keep", .kind = OPRACK_KIND_INTEGER})
      .attribute({.name = "order",
                  .help = "which end to keep",
                  .kind = OPRACK_KIND_ENUM,
                  .default_value = "largest",
                  .choices = "largest smallest"})
      .infer<check_length>();
}

}  // namespace
}  // namespace stats
