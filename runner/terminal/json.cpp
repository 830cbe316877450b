// Builds and prints JSON with nlohmann-json.
#include "terminal/json.hpp"

#include <nlohmann/json.hpp>

#include "terminal/output.hpp"

namespace oprack::runner {

using Value = nlohmann::ordered_json;

Json::Json(const char* text) : value_(std::make_shared<Value>(text ? Value(text) : Value())) {}
Json::Json(std::string_view text) : value_(std::make_shared<Value>(Value(text))) {}
Json::Json(bool truth) : value_(std::make_shared<Value>(Value(truth))) {}
Json::Json(double number) : value_(std::make_shared<Value>(Value(number))) {}
Json::Json(int64_t number) : value_(std::make_shared<Value>(Value(number))) {}

Json Json::object(std::initializer_list<std::pair<const char*, Json>> members) {
  Json result(nullptr);
  for (const auto& [key, member] : members) (*result.value_)[key] = *member.value_;
  return result;
}

Json Json::empty_array() {
  Json result(nullptr);
  *result.value_ = Value::array();
  return result;
}

void Json::append(const Json& item) { value_->push_back(*item.value_); }

void Json::print() const {
  // A path need not be valid UTF-8.
  runner::print(value_->dump(2, ' ', false, Value::error_handler_t::replace), "\n");
}

}  // namespace oprack::runner
