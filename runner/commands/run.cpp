// oprack run: calls an operator or a graph once, and prints, saves or checks its results.
#include <sys/stat.h>
#include <unistd.h>

#include "judge/check_results.hpp"
#include "judge/host_values.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

using Names = std::vector<std::string_view>;

// The value of -o for an output that is not wanted.
constexpr std::string_view unwanted = "_";

void check_output_count(const CommandLine& line, const Names& names) {
  const size_t count = line.all("output").size();
  if (count == 0 || count == names.size()) return;
  wrong_usage(line.positional().front(), ": give one -o for each output (", sdk::join(names),
              "), so ", names.size(), " and not ", count);
}

// An unwanted output that is not optional is computed, and then dropped.
uint32_t omitted_outputs(const CommandLine& line, const oprack_schema& schema) {
  uint32_t omitted = 0;
  for (int i = 0; const std::string& path : line.all("output")) {
    if (path == unwanted && is_optional(schema.outputs[i])) omitted |= 1U << i;
    ++i;
  }
  return omitted;
}

void save_wanted(std::vector<Tensor> results, std::vector<std::string> paths,
                 oprack_format format) {
  for (auto i = std::ssize(paths); i-- > 0;) {
    if (paths[i] != unwanted) continue;
    paths.erase(paths.begin() + i);
    results.erase(results.begin() + i);
  }
  if (!paths.empty()) save_all(results, paths, format);
}

oprack_format output_format(const CommandLine& line) {
  if (!line.has("format")) return OPRACK_FORMAT_BY_SUFFIX;
  const std::string name = line.text("format");
  if (name == "npy") return OPRACK_FORMAT_NPY;
  if (name == "bin") return OPRACK_FORMAT_BIN;
  if (name == "raw") return OPRACK_FORMAT_RAW;
  wrong_usage("--format must be npy, bin or raw, but is '", name, "'");
}

bool is_standard_output(const std::string& path) {
  struct stat named {};
  struct stat standard {};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
         named.st_dev == standard.st_dev && named.st_ino == standard.st_ino;
}

// The options for saving and checking the results. They are validated before any tensor is read.
struct Delivery {
  explicit Delivery(const CommandLine& line)
      : format(output_format(line)),
        tolerance{line.non_negative("rtol"), line.non_negative("atol")} {
    if ((tolerance.rtol || tolerance.atol) && !line.has("check")) {
      wrong_usage("--rtol and --atol need --check");
    }
  }

  oprack_format format;
  GivenTolerance tolerance;
};

template <class AnyCall>
Exit deliver(const CommandLine& line, const Runtime& runtime, const Delivery& delivery,
             const AnyCall& call, const Names& names, const std::vector<Tensor>& results) {
  std::vector<std::string> paths = line.all("output");
  std::ranges::replace(paths, "-", "/dev/stdout");
  const Verdict verdict =
      line.has("check") ? check_results(runtime, call, results, delivery.tolerance) : Verdict();
  if (paths.empty()) {
    for (size_t i = 0; i < results.size(); ++i) {
      print(names[i], ": ", type_text(results[i]), "\n");
      print_values(HostValues(results[i]), line.has("full"));
    }
  } else {
    with_label(line.positional().front(), [&] { save_wanted(results, paths, delivery.format); });
  }
  std::fputs(verdict.report.c_str(),
             std::ranges::any_of(paths, is_standard_output) ? stderr : stdout);
  return verdict.passes ? Exit::done : Exit::differs;
}

Exit run_graph(const CommandLine& line, const Runtime& runtime) {
  const Delivery delivery(line);
  const GraphCall call(line, runtime, runtime.device(line.text("device", "cpu")));
  const Names names(call.names().outputs, call.names().outputs + call.names().output_count);
  check_output_count(line, names);
  const std::vector<Tensor> results = call.run();
  call.print_profile();
  return deliver(line, runtime, delivery, call, names, results);
}

Exit run(const CommandLine& line, const Runtime& runtime) {
  if (names_graph(line)) return run_graph(line, runtime);
  const oprack_schema& schema = schema_from(line, runtime);
  Names names;
  for (const auto* output : items(schema.outputs, schema.output_count)) {
    names.emplace_back(output->name);
  }
  check_output_count(line, names);
  const Delivery delivery(line);
  const Device device = runtime.device(line.text("device", "cpu"));
  Call call = call_from(line, runtime);
  call.omitted_outputs = omitted_outputs(line, schema);
  return deliver(line, runtime, delivery, call, names, prepare(call, device, line, runtime).run());
}

}  // namespace

Command run_command() {
  return {
      "run",
      "OPERATOR|GRAPH.toml [TENSOR...] [NAME=VALUE...]",
      "Call an operator or a graph, and print, save or check its results",
      sdk::concat("Give inputs by name or by position, and attributes by name.\n\n", tensor_help),
      "oprack run blas.gemm a=randn:c64:64x32 b=randn:c64:32x8 --check\n"
      "oprack run blas.gemm a=A.npy b=B.npy c=C.npy alpha=1+2j beta=0.5 -o out.npy --device cuda\n"
      "oprack run blas.inverse_ex a=A.npy -o inverse.npy -o info.npy\n"
      "oprack run elementwise.binary randn:f32:3x2 ones:f32:2x3 modes=ba,ab:ab\n"
      "oprack run math.is_inf x=1,inf,nan\n"
      "oprack run layer.toml x=randn:f32:5x6 gain=2 -o y.npy",
      call_options(
          {{"output,o", "FILE",
            "save the next output as .npy, .bin or .raw; - is standard output, and _ leaves it out",
            true},
           {"format", "FORMAT", "save as npy, bin or raw, whatever the suffix"},
           {"full", nullptr, "print every element of a large result"},
           {"check", nullptr, "compare with the CPU in double precision"},
           {"rtol", "R", "the check's relative tolerance, in place of the derived one"},
           {"atol", "A", "the check's absolute tolerance, in place of the derived one"},
           graph_option}),
      run};
}

}  // namespace oprack::runner
