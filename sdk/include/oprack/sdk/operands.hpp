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

// One iteration of a loop over the leading `loop_rank` axes, counted in row-major order.
struct RowIndex {
  int64_t number;
  int loop_rank;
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

  // An operand that has only loop axes, such as the sums of the rows, gives a row of one element.
  Row<T> row(const Launch& launch, RowIndex index) const {
    const int core_rank = layout_.rank - index.loop_rank;
    if (core_rank != 0 && core_rank != 1) {
      fail(OPRACK_PACK_ERROR, "the pack reads rows of an operand with ", core_rank, " core axes");
    }
    T* const first = data(launch) + offset_of(layout_, index.number, core_rank);
    if (core_rank == 0) return {first, 1, 0};
    return {first, extent(layout_, -1), stride(layout_, -1)};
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
