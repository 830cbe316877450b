// Differentiates a graph, and runs the gradient's own graph.
#include <cstdio>
#include <oprack/oprack.hpp>

int main() try {
  const oprack::Runtime runtime;
  const oprack::Tensor x = oprack::parse_tensor(runtime.device(), "3,4");
  const oprack::Tensor one = oprack::parse_tensor(runtime.device(), "1");

  oprack::Graph graph(runtime);
  graph.step("blas.nrm2", {"x"}, {"norm"}).output("norm");
  const oprack::Graph backward = graph.gradient(
      {.inputs = {{"x", &x.layout()}}, .given = {{"norm", "d_norm"}}, .wanted = {{"x", "d_x"}}});
  const oprack::Tensor d_x = oprack::CompiledGraph(backward, runtime.device()).run({one, x})[0];

  const float* slope = d_x.data<float>();
  std::printf("the gradient of the norm at (3, 4) is (%g, %g)\n", slope[0], slope[1]);
} catch (const oprack::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
