// An operator that is made of other operators. It runs on every device, and has a gradient.
#include <oprack/sdk/composite.hpp>

using namespace oprack::sdk::compose;

OPRACK_OPERATOR(lmmse, schema) {
  schema.summary("The LMMSE estimate of x from y = h x + noise")
      .mixes_real_and_complex()
      .input({"h", "the channels", "f32 f64 c64 c128", "m,n"})
      .input({"y", "the received vectors, one in each column", "f32 f64 c64 c128", "m,k"})
      .input({"noise", "the noise variance of each channel", "f32 f64"})
      .output({.help = "the estimates", .axes = "n,k"});
}

OPRACK_COMPOSITE(lmmse, call) {
  const Array h = call.input("h");
  const Array noise = expand_dims(expand_dims(call.input("noise"), -1), -1);
  const Array gram = matmul(adjoint(h), h) + noise * eye(h.extent(-1), noise);
  const Array matched = matmul(adjoint(h), call.input("y"));
  call.set_output(solve(cast(gram, matched.dtype()), matched));
}
