// Operators that negate their input, all but one with a fault that only an unusual call shows.
#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/schema.hpp"

using namespace oprack::sdk;

namespace {

enum class Fault {
  none,
  backwards,
  high_rank,
  repeated,
  in_place,
  gap,
  misaligned,
  rounding,
  state
};

int launches = 0;

// Operators with `axes` are not elementwise, so they are judged by an error bound.
void define(Schema& schema, const char* axes) {
  schema.summary("-x").input({"x", "The values", "f32 f64", axes}).output({.axes = axes});
}

template <Fault fault>
class Negate {
 public:
  explicit Negate(const Request& request) : x_(request.input(0)), out_(request.output()) {
    for (int axis = 0; axis < x_.rank; ++axis) {
      if (fault == Fault::high_rank && axis > 7) x_.strides[axis] = 0;
    }
  }

  void launch(const Launch& launch) const {
    with_element_type<f32, f64>(x_.dtype,
                                [&]<class T>(T) { run(launch.input<T>(0), launch.output<T>()); });
  }

 private:
  template <class T>
  void run(const T* x, T* out) const {
    const int64_t count = element_count(out_);
    const int64_t x_step = x_.rank > 0 ? stride(x_, -1) : 1;
    const bool is_tired = fault == Fault::state && ++launches % 2 == 0;
    const bool is_misaligned = reinterpret_cast<uintptr_t>(out) % 32 != 0;
    for (int64_t i = fault == Fault::misaligned && is_misaligned; i < count; ++i) {
      const bool is_mirrored = fault == Fault::backwards && x_step < 0;
      T value = -x[offset_of(x_, is_mirrored ? count - 1 - i : i)];
      if (fault == Fault::repeated && x_step == 0 && i > 0) value = 0;
      if (is_tired) value = 0;
      if (fault == Fault::rounding && !is_packed(x_)) value *= T(1.001);
      out[offset_of(out_, i)] = value;
    }
    // Mimics a vector tail that recomputes some elements.
    if (fault == Fault::in_place && count > 16) out[0] = -x[0];
    if (fault == Fault::gap && out_.rank == 1 && count > 1 && stride(out_, 0) > 1) out[1] = 0;
  }

  Layout x_;
  Layout out_;
};

}  // namespace

#define PLANT(fault, axes)                                 \
  OPRACK_OPERATOR(fault, schema) { define(schema, axes); } \
  OPRACK_KERNEL(Negate<Fault::fault>, .op = "planted." #fault, .in_place_inputs = 1)

PLANT(none, "n");
PLANT(backwards, "");
PLANT(high_rank, "");
PLANT(repeated, "");
PLANT(in_place, "");
PLANT(gap, "");
PLANT(misaligned, "");
PLANT(rounding, "n");
PLANT(state, "n");
