// oprack run: calls an operator once, and prints, saves or checks its results.
#include <sys/stat.h>
#include <unistd.h>

#include "call_arguments.hpp"
#include "output.hpp"
#include "reference.hpp"

namespace oprack::runner {
namespace {

std::vector<std::string> output_paths(const CommandLine& line, const oprack_schema& schema) {
  std::vector<std::string> paths = line.all("output");
  std::ranges::replace(paths, "-", "/dev/stdout");
  if (paths.empty() || std::ssize(paths) == schema.output_count) return paths;
  std::vector<std::string_view> names;
  for (const auto* output : items(schema.outputs, schema.output_count)) {
    names.emplace_back(output->name);
  }
  wrong_usage(line.positional().front(), ": give one -o for each output (", sdk::join(names),
              "), so ", schema.output_count, " and not ", paths.size());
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

struct Verdict {
  bool is_close = true;
  std::string report;
};

Verdict check_results(const Runtime& runtime, const Call& call, const std::vector<Tensor>& results,
                      std::optional<double> rtol, std::optional<double> atol) {
  Reference reference(runtime, call);
  Verdict verdict;
  for (int i = 0; i < std::ssize(results); ++i) {
    const Comparison comparison =
        rtol || atol ? reference.judge(results[i], i, rtol.value_or(0), atol.value_or(0))
                     : reference.judge(results[i], i);
    verdict.is_close &= comparison.is_close();
    verdict.report += sdk::concat(call.schema->outputs[i]->name, ": ", comparison.report(), "\n");
  }
  verdict.report +=
      sdk::concat("check ", verdict.is_close ? "passed" : "FAILED", " against the CPU in ",
                  reference.is_double_precision()
                      ? "double precision\n"
                      : "the call's own dtypes, as it has no double-precision kernel\n");
  return verdict;
}

Exit run(const CommandLine& line, const Runtime& runtime) {
  const std::vector<std::string> paths = output_paths(line, schema_from(line, runtime));
  const oprack_format format = output_format(line);
  const std::optional<double> rtol = line.non_negative("rtol");
  const std::optional<double> atol = line.non_negative("atol");
  if ((rtol || atol) && !line.has("check")) wrong_usage("--rtol and --atol need --check");

  const Device device = runtime.device(line.text("device", "cpu"));
  const Call call = call_from(line, runtime);
  const std::vector<Tensor> results = prepare(call, device, line, runtime).run();
  const Verdict verdict =
      line.has("check") ? check_results(runtime, call, results, rtol, atol) : Verdict();

  if (paths.empty()) {
    for (size_t i = 0; i < results.size(); ++i) {
      print(call.schema->outputs[i]->name, ": ", type_text(results[i]), "\n");
      print_values(HostValues(results[i]), line.has("full"));
    }
  } else {
    with_label(call.op, [&] { save_all(results, paths, format); });
  }
  std::fputs(verdict.report.c_str(),
             std::ranges::any_of(paths, is_standard_output) ? stderr : stdout);
  return verdict.is_close ? Exit::done : Exit::differs;
}

}  // namespace

Command run_command() {
  return {
      "run",
      "OPERATOR [TENSOR...] [NAME=VALUE...]",
      "Call an operator, and print, save or check its results",
      sdk::concat("Give inputs by name or by position, and attributes by name.\n\n", tensor_help),
      "oprack run blas.gemm a=randn:c64:64x32 b=randn:c64:32x8 --check\n"
      "oprack run blas.gemm a=A.npy b=B.npy c=C.npy alpha=1+2j beta=0.5 -o out.npy --device cuda\n"
      "oprack run blas.inverse_ex a=A.npy -o inverse.npy -o info.npy\n"
      "oprack run elementwise.binary randn:f32:3x2 ones:f32:2x3 modes=ba,ab:ab\n"
      "oprack run math.is_inf x=1,inf,nan",
      call_options({{"output,o", "FILE",
                     "save the next output as .npy, .bin or .raw; - is standard output", true},
                    {"format", "FORMAT", "save as npy, bin or raw, whatever the suffix"},
                    {"full", nullptr, "print every element of a large result"},
                    {"check", nullptr, "compare with the CPU in double precision"},
                    {"rtol", "R", "the check's relative tolerance, in place of the derived one"},
                    {"atol", "A", "the check's absolute tolerance, in place of the derived one"}}),
      run};
}

}  // namespace oprack::runner
