// Applies a formula's function to elements in memory. This is GPU source as well as host code.
#pragma once

#include "oprack/sdk/vec.hpp"

// Defines `Type`, which stands for all overloads of `function` where a template needs one type.
#define OPRACK_FUNCTION(Type, function)                                                          \
  struct Type {                                                                                  \
    template <class... Arguments>                                                                \
    OPRACK_INLINE static auto call(Arguments... arguments) -> decltype(function(arguments...)) { \
      return function(arguments...);                                                             \
    }                                                                                            \
  }

namespace oprack::sdk {

// As a formula's last parameter, it gives the element type that the tensors hold.
template <class S>
struct stored {};

// A predicate may take f16 or bf16 inputs as raw bits in place of vec<f32>, which doubles the
// number of lanes.
template <class S>
struct half_bits {
  vec<u16> bits;
};

// A launch-time scalar at full precision. It has the layout of oprack_scalar.
struct Scalar {
  f64 real;
  f64 imag;
  i64 integer;  // exact modulo 2^64, if the number is whole

  template <class T>
  OPRACK_INLINE vec<T> as() const {
    if constexpr (is_complex<T>) {
      return {real, imag};
    } else if constexpr (is_integer<T>) {
      return integer;
    } else {
      return real;
    }
  }
};

namespace detail {

template <int... index>
struct Indices {};
template <int count, int... index>
struct CountTo : CountTo<count - 1, count - 1, index...> {};
template <int... index>
struct CountTo<0, index...> {
  using type = Indices<index...>;
};

template <class T, int index>
using Repeat = conditional_t<(index >= 0), T, void>;

template <class Function, class... Arguments>
concept Takes = requires(Arguments... arguments) {
  Function::call(arguments...);
};

template <class Function, class S, class... Arguments>
concept TakesBits = is_half<S> && Takes<Function, Arguments...>;

// The element type that stores a `Result` which was computed from elements of type `S`.
template <class Result, class S>
constexpr auto stored_result() {
  if constexpr (is_mask<Result>) {
    return boolean{};
  } else if constexpr (is_same<Result, vec<compute_t<S>>>) {
    return S{};
  } else if constexpr (is_same<Result, vec<complex<compute_t<S>>>>) {
    return complex<S>{};
  } else {
    static_assert(
        is_same<Result, vec<real_t<compute_t<S>>>>,
        "a formula returns a vec<T>, a mask, or the real or complex counterpart of vec<T>");
    return real_t<S>{};
  }
}

// If a function's type has a member `Parameter<S>`, the function takes that type in place of each
// Scalar. The parameter is built from the Scalar once, before the loop.
template <class Function, class S>
auto whole_scalar() {
  if constexpr (requires { typename Function::template Parameter<S>; }) {
    return typename Function::template Parameter<S>();
  } else {
    return Scalar();
  }
}

template <class Function, class S, class Inputs, class Scalars>
struct Application;

template <class Function, class S, int... input, int... scalar>
struct Application<Function, S, Indices<input...>, Indices<scalar...>> {
  using Vec = vec<compute_t<S>>;
  static constexpr bool takes_bits = TakesBits<Function, S, Repeat<half_bits<S>, input>...>;
  using Value = conditional_t<takes_bits, half_bits<S>, Vec>;
  static constexpr int lanes = takes_bits ? vec<u16>::lanes : Vec::lanes;

  template <class Given, class... Last>
  static constexpr bool takes =
      Takes<Function, Repeat<Value, input>..., Repeat<Given, scalar>..., Last...>;
  using Parameter = conditional_t<takes<Vec> || takes<Vec, stored<S>>, Vec,
                                  decltype(whole_scalar<Function, S>())>;
  static constexpr bool exists = takes<Parameter> || takes<Parameter, stored<S>>;

  OPRACK_INLINE static Parameter parameter(Scalar given) {
    if constexpr (is_same<Parameter, Vec>) {
      return given.as<compute_t<S>>();
    } else {
      return Parameter(given);
    }
  }

  OPRACK_INLINE static Value read(const void* elements, i64 index) {
    if constexpr (takes_bits) {
      return {load(static_cast<const u16*>(elements) + index)};
    } else {
      return load(static_cast<const S*>(elements) + index);
    }
  }

  OPRACK_INLINE static auto at(const void* const* inputs, i64 index,
                               [[maybe_unused]] const Parameter* parameters) {
    if constexpr (takes<Parameter, stored<S>>) {
      return Function::call(read(inputs[input], index)..., parameters[scalar]..., stored<S>{});
    } else {
      return Function::call(read(inputs[input], index)..., parameters[scalar]...);
    }
  }

  // This is never called. Only its return type is used.
  static auto result() { return stored_result<decltype(at(nullptr, 0, nullptr)), S>(); }

  // `count` is a multiple of the lanes.
  OPRACK_INLINE static void run(const void* const* inputs, void* output,
                                [[maybe_unused]] const Scalar* scalars, i64 count) {
    // Local copies let the compiler assume that a store to the output does not change these
    // pointers.
    const void* const from[] = {inputs[input]...};
    const Parameter parameters[] = {parameter(scalars[scalar])..., Parameter{}};
    auto* const to = static_cast<decltype(result())*>(output);
    for (i64 index = 0; index < count; index += lanes) {
      store(to + index, at(from, index, parameters));
    }
  }
};

template <class Function, class S, int inputs, int scalars>
using Applied =
    Application<Function, S, typename CountTo<inputs>::type, typename CountTo<scalars>::type>;

#ifdef OPRACK_DEVICE_SOURCE

template <class Function, class S, int input_count, int scalar_count>
OPRACK_INLINE void apply_to_element(const void* const* inputs, void* output, const void* scalars) {
  Applied<Function, S, input_count, scalar_count>::run(inputs, output,
                                                       static_cast<const Scalar*>(scalars), 1);
}

template <class From, class To>
OPRACK_INLINE void convert_element(const void* const* inputs, void* output, const void*) {
  *static_cast<To*>(output) = element_cast<To>(*static_cast<const From*>(inputs[0]));
}

#endif

}  // namespace detail
}  // namespace oprack::sdk
