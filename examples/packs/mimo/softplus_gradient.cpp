// A derivative rule, which replaces the gradient that the formula's own steps would give.
#include <oprack/sdk/derivative.hpp>

using namespace oprack::sdk::compose;

OPRACK_DERIVATIVE(softplus, call) {
  call.set_gradient("x", call.gradient() * step("math.sigmoid", {call.input("x")}));
}
