// Tensors that are written out: "2", "1,2,3" or "[[1,2],[3,4]]".
#include "io/literal.hpp"

#include "base/scanner.hpp"

namespace oprack::io {
namespace {

[[noreturn]] void refuse(const char* wanted, const Scanner& text) {
  sdk::invalid_argument("the list is malformed: wanted ", wanted, ", found ", text.what_is_next());
}

bool is_past_f64(std::string_view token) {
  double number = 0;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), number);
  return error == std::errc::result_out_of_range && end == token.data() + token.size();
}

Number number_from(std::string_view token) {
  if (const std::optional<Number> number = parse_number(token)) return *number;
  sdk::invalid_argument("'", excerpt(token), "' is ",
                        is_past_f64(token) ? "outside the range of f64" : "not a number");
}

}  // namespace

bool Literal::is_meant_by(std::string_view text) {
  Scanner scanner(text);
  if (scanner.next_is("[")) return true;
  const std::string_view first = scanner.take_until(",]");
  return parse_number(first) || is_past_f64(first);
}

Literal::Literal(std::string_view text) : text_(text) {
  Scanner scanner(text);
  shape_ = read_item(scanner, 0);
  // The outermost brackets may be left out.
  if (scanner.next_is(",")) shape_ = read_rest_of_list(scanner, 0, shape_);
  if (!scanner.at_end()) refuse("',' or the end", scanner);
}

Literal::Shape Literal::read_item(Scanner& text, int depth) {
  if (!text.take("[")) {
    const std::string_view token = text.take_until(",[]");
    if (token.empty()) refuse("a number", text);
    is_complex_ |=
        number_from(token).imag != 0 || token.find_first_of("jJ") != std::string_view::npos;
    return {};
  }
  if (depth == OPRACK_MAX_RANK) {
    sdk::invalid_argument("the list is nested deeper than the limit of ", OPRACK_MAX_RANK);
  }
  if (text.take("]")) return {0};
  Shape shape = read_rest_of_list(text, depth + 1, read_item(text, depth + 1));
  if (!text.take("]")) refuse("',' or ']'", text);
  return shape;
}

Literal::Shape Literal::read_rest_of_list(Scanner& text, int depth, const Shape& first) {
  int64_t count = 1;
  for (; text.take(",") && !text.at_end() && !text.next_is("]"); ++count) {
    const Shape next = read_item(text, depth);
    if (next != first) {
      sdk::invalid_argument("the list is ragged: one item's shape is ", sdk::shape_text(first),
                            " and another's is ", sdk::shape_text(next));
    }
  }
  Shape shape = first;
  shape.insert(shape.begin(), count);
  return shape;
}

Tensor Literal::to_tensor(Device device, Dtype dtype) const {
  return filled_tensor(device, {dtype, shape_}, [&](void* values) {
    auto* element = static_cast<char*>(values);
    for (Scanner text(text_); !text.at_end();) {
      if (text.take(",") || text.take("[") || text.take("]")) continue;
      const std::string_view token = text.take_until(",[]");
      const Number number = number_from(token);
      require_fit(number, token, dtype);
      store_number(number, dtype, element);
      element += sdk::size_of(dtype);
    }
  });
}

}  // namespace oprack::io
