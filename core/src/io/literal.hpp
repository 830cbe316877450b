// Tensors that are written out as numbers: "2", "1,2,3", "1 2 3", "(1,2,3)" or "[[1,2],[3,4]]".
#pragma once

#include "io/number.hpp"
#include "io/staging.hpp"
#include "oprack/call_rules.h"

namespace oprack::io {

// Borrows the text and reads it twice, first for the shape and then for the values, because a list
// of parsed numbers would be many times larger than the text.
class Literal {
 public:
  // Whether the text begins as a literal does. Other text is taken for a file's name.
  static bool is_meant_by(std::string_view text);

  explicit Literal(std::string_view text);

  // Whether the numbers are written as integers, and their dtype on their own: f32 or c64.
  oprack_call_input form() const { return form_; }
  // Unless the text names the dtype, a float such as 2.0 does not fit an integer dtype.
  Tensor to_tensor(Device& device, Dtype dtype, bool is_dtype_named) const;

 private:
  std::string_view text_;
  std::vector<int64_t> shape_;
  oprack_call_input form_{OPRACK_INPUT_INTEGER, OPRACK_F32};
};

}  // namespace oprack::io
