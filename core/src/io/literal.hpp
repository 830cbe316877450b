// Tensors that are written out: "2", "1,2,3" or "[[1,2],[3,4]]".
#pragma once

#include "io/number.hpp"
#include "io/staging.hpp"

namespace oprack::io {

class Scanner;

// Borrows the text, and reads it twice: a list of its numbers would be many times its size.
class Literal {
 public:
  // Whether the text begins as a literal does, so that it is not taken for a file's name.
  static bool is_meant_by(std::string_view text);

  explicit Literal(std::string_view text);

  Dtype natural_dtype() const { return is_complex_ ? OPRACK_C64 : OPRACK_F32; }
  Tensor to_tensor(Device device, Dtype dtype) const;

 private:
  using Shape = std::vector<int64_t>;

  Shape read_item(Scanner& text, int depth);
  Shape read_rest_of_list(Scanner& text, int depth, const Shape& first);

  std::string_view text_;
  Shape shape_;
  bool is_complex_ = false;
};

}  // namespace oprack::io
