// Typed operands for a kernel to keep as members. Each is found by name while planning, and gives
// its pointer or value at launch with no search.
#pragma once

#include <type_traits>
#include <variant>

#include "oprack/sdk/kernel.hpp"

namespace oprack::sdk {

// The elements of an operand along its last axis.
template <class T>
struct Row {
  T* first;
  int64_t size;
  int64_t stride;

  T& operator[](int64_t index) const { return first[index * stride]; }
};

// An input if `T` is const, and an output if not. Use it through `In` and `Out`.
template <class T>
class TypedOperand {
 public:
  // Declines the request if the operand's elements are not of type `T`.
  TypedOperand(const Arguments& arguments, const char* name)
      : index_(is_input ? arguments.input_index(name) : arguments.output_index(name)),
        layout_(is_input ? arguments.input(name) : arguments.output(name)) {
    constexpr oprack_dtype wanted = dtype_of<std::remove_const_t<T>>;
    if (layout_.dtype != wanted) unsupported("it takes ", name, " as ", wanted, " only");
  }

  const Layout& layout() const { return layout_; }

  // The address of element (0, 0, ...).
  T* data(const Launch& launch) const {
    if constexpr (is_input) {
      return launch.input<T>(index_);
    } else {
      return launch.output<T>(index_);
    }
  }

  // Rows are counted in row-major order over every axis but the last.
  Row<T> row(const Launch& launch, int64_t index) const {
    return {data(launch) + offset_of(layout_, index, 1), extent(layout_, -1), stride(layout_, -1)};
  }

  // For an operand that has one element for each row, such as the sums of the rows.
  T& element(const Launch& launch, int64_t index) const {
    return data(launch)[offset_of(layout_, index)];
  }

 private:
  static constexpr bool is_input = std::is_const_v<T>;

  int index_;
  Layout layout_;
};

template <class T>
using In = TypedOperand<const T>;
template <class T>
using Out = TypedOperand<T>;

// An attribute that is given at launch.
class LaunchScalar {
 public:
  LaunchScalar(const Arguments& arguments, const char* name)
      : index_(arguments.scalar_index(name)) {}

  const oprack_scalar& value(const Launch& launch) const { return launch.scalar(index_); }

 private:
  int index_;
};

// The kernel `Kernel<T>`, where `T` is whichever of `Types` the first input holds. It declines
// other dtypes.
template <template <class> class Kernel, class... Types>
class ByElementType {
 public:
  explicit ByElementType(const Request& request)
      : kernel_(with_element_type<Types...>(request.input(0).dtype, [&]<class T>(T) {
          return Any(std::in_place_type<Kernel<T>>, request);
        })) {}

  uint64_t workspace_bytes() const {
    return std::visit([](const auto& kernel) { return detail::workspace_of(kernel); }, kernel_);
  }
  uint64_t held_bytes() const {
    return std::visit([](const auto& kernel) { return detail::held_by(kernel); }, kernel_);
  }
  void launch(const Launch& launch) const {
    std::visit([&](const auto& kernel) { kernel.launch(launch); }, kernel_);
  }

 private:
  using Any = std::variant<Kernel<Types>...>;
  Any kernel_;
};

}  // namespace oprack::sdk
