// Tensors that are written out: "2", "1,2,3" or "[[1,2],[3,4]]".
#pragma once

#include "io/number.hpp"
#include "io/staging.hpp"

namespace oprack::io {

class Scanner;

// Borrows the text.
class Literal {
 public:
  // Whether the text begins as a literal does, so that it is not taken for a file's name.
  static bool is_meant_by(std::string_view text);

  explicit Literal(std::string_view text);

  Dtype natural_dtype() const;
  Tensor to_tensor(Device device, Dtype dtype) const;

 private:
  using Shape = std::vector<int64_t>;

  struct Item {
    std::string_view text;
    Number number;
  };

  Shape read_item(Scanner& text, int depth);
  Shape read_rest_of_list(Scanner& text, int depth, const Shape& first);

  std::vector<Item> items_;
  Shape shape_;
};

}  // namespace oprack::io
