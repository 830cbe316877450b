// Builds a graph, prepares it once, and runs it with a new parameter each time.
// Usage: graph_host [DEVICE]
#include <cstdio>
#include <oprack/oprack.hpp>

int main(int count, char** words) try {
  const oprack::Runtime runtime;
  const oprack::Device device = runtime.device(count > 1 ? words[1] : "cpu");
  const oprack::Tensor x = oprack::parse_tensor(device, "3,300:f16");

  oprack::Graph graph(runtime);
  graph.step("math.pows", {"x"}, {"p"}, {{"exponent", "$power"}})
      .step("math.is_finite", {"p"}, {"ok"})
      .output("ok");
  const oprack::CompiledGraph compiled(graph, device);
  const std::vector<oprack::Tensor> outputs = compiled.prepare({x}, {{{"power", 1}}});
  compiled.allow_replanning(false);

  for (const int power : {1, 2}) {
    compiled.run_into({x}, outputs, {{{"power", power}}});
    const bool fits = outputs[0].to(runtime.device()).data<bool>()[1];
    std::printf("300 to the power %d %s in f16\n", power, fits ? "fits" : "does not fit");
    if (fits != (power == 1)) return 1;
  }
  return 0;
} catch (const oprack::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
