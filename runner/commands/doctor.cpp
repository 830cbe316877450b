// oprack doctor: reports the installation, and runs every kernel against the CPU.
#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <cstring>
#include <utility>

#include "call_arguments.hpp"
#include "inventory.hpp"
#include "output.hpp"
#include "reference.hpp"
#include "samples.hpp"
#include "timing.hpp"

namespace oprack::runner {
namespace {

struct KernelRecord {
  const char* name = nullptr;
  int passed = 0;
  int differing = 0;
  int failed = 0;
  double worst_share = 0;
  std::vector<std::string> dtypes_run = {};
  std::vector<std::string> dtypes_declined = {};
  std::string refusal = {};  // of the last dtype that it declined
  std::vector<std::string> findings = {};

  int calls() const { return passed + differing + failed; }
  void note(const Call& call, std::string_view finding) {
    findings.push_back(sdk::concat("(", call.arguments_text(), ") ", finding));
  }
};

struct Totals {
  int kernels = 0;
  int untried = 0;
  int passed = 0;
  int differing = 0;
  int failed = 0;
};

void print_installation(const Runtime& runtime, const oprack_catalog& catalog) {
  utsname system{};
  uname(&system);
  print("== Versions\n");
  print_table({{"oprack", oprack_version()},
               {"pack ABI", std::to_string(OPRACK_ABI_VERSION)},
               {"compiler", __VERSION__},
               {"system", sdk::concat(system.sysname, " ", system.release, " ", system.machine,
                                      ", glibc ", gnu_get_libc_version())}});
  Table settings;
  for (const char* key :
       {"config_file", "pack_path", "num_threads", "log", "launch_blocking", "npu_emulator",
        "npu_own_kernels", "cpu_variant", "cache_dir", "prefer", "pin", "disable"}) {
    const std::string_view value = sdk::or_empty(runtime.setting(key));
    settings.push_back({key, value.empty() ? "(not set)" : std::string(value)});
  }
  print("\n== Settings\n");
  print_table(settings);
  print("\n== Packs\n");
  print_packs(catalog);
  print("\n== Devices\n");
  print_devices(catalog);
}

// Fresh memory may hold an earlier kernel's right answer, which would hide an unwritten element.
void spoil(const Tensor& output, Device cpu) {
  const Tensor junk(cpu, output.dtype(), output.shape());
  if (junk.size() == 0) return;
  std::memset(junk.data(), 0x7b, junk.size() * sdk::size_of(junk.dtype()));
  output.copy_from(junk);
}

class OperatorExam {
 public:
  OperatorExam(const Runtime& runtime, Device device, const oprack_operator_info& op)
      : runtime_(runtime), device_(device), op_(op.name) {
    for (const auto* kernel : items(op.kernels, op.kernel_count)) {
      if (!kernel->skipped && std::string_view(kernel->device) == device.info().kind) {
        records_.push_back({.name = kernel->name});
      }
    }
  }

  const std::vector<KernelRecord>& run(uint64_t seed) {
    if (records_.empty()) return records_;
    for (const Dtype dtype : sample_dtypes(runtime_.schema(op_.c_str()))) {
      std::vector<Sample> samples;
      for (const Call& call : sample_calls(runtime_, op_, dtype, seed)) {
        samples.push_back(with_reference(call));
      }
      if (samples.empty()) continue;
      for (KernelRecord& record : records_) try_samples(record, samples, dtype);
    }
    return records_;
  }

 private:
  struct Sample {
    Call call;
    std::optional<Reference> reference;  // empty if the CPU reports a data error
  };

  Sample with_reference(const Call& call) const {
    try {
      return {call, Reference(runtime_, call)};
    } catch (const Error& error) {
      if (error.status() != OPRACK_DATA_ERROR) throw;
      return {call, std::nullopt};
    }
  }

  void try_samples(KernelRecord& record, std::vector<Sample>& samples, Dtype dtype) const {
    const int calls_before = record.calls();
    std::string refusal;
    for (Sample& sample : samples) {
      try {
        try_sample(record, sample);
      } catch (const Error& error) {
        if (error.status() == OPRACK_UNSUPPORTED) {
          refusal = error.what();
        } else if (error.status() == OPRACK_DATA_ERROR && !sample.reference) {
          ++record.passed;
        } else {
          ++record.failed;
          record.note(sample.call, error.what());
        }
      }
    }
    if (record.calls() > calls_before) return record.dtypes_run.push_back(to_text(dtype));
    record.dtypes_declined.push_back(to_text(dtype));
    record.refusal = refusal;
  }

  void try_sample(KernelRecord& record, Sample& sample) const {
    const PreparedCall prepared(runtime_, sample.call, device_, {.kernel = record.name});
    for (const Tensor& output : prepared.outputs()) spoil(output, runtime_.device());
    const std::vector<Tensor> results = prepared.run();
    if (sample.reference) return judge(record, sample.call, results, *sample.reference);
    ++record.differing;
    record.note(sample.call, "it gave a result where the CPU reports a data error");
  }

  static void judge(KernelRecord& record, const Call& call, const std::vector<Tensor>& results,
                    Reference& reference) {
    for (int i = 0; i < std::ssize(results); ++i) {
      const Comparison comparison = reference.judge(results[i], i);
      if (!comparison.is_close()) {
        ++record.differing;
        record.note(call, sdk::concat(call.schema->outputs[i]->name, ": ", comparison.differing,
                                      " of ", comparison.count, " differ; ", comparison.worst));
        return;
      }
      record.worst_share = std::max(record.worst_share, comparison.share);
    }
    ++record.passed;
  }

  const Runtime& runtime_;
  Device device_;
  std::string op_;
  std::vector<KernelRecord> records_;
};

void report(const char* op, const KernelRecord& record, Totals& totals) {
  constexpr size_t most_findings = 5;
  const int calls = record.calls();
  const char* status = record.findings.empty() ? "ok     " : "FAILED ";
  print(calls == 0 ? "untried" : status, " ", op, " ", record.name, ": ");
  if (calls == 0) {
    print(record.refusal.empty() ? "its schema yields no valid sample" : record.refusal, "\n");
  } else {
    print(record.passed, " of ", counted(calls, "call"), " in ", sdk::join(record.dtypes_run, " "),
          "; errors up to ", std::lround(100 * record.worst_share), "% of the tolerance\n");
    if (!record.dtypes_declined.empty()) {
      print("          declines ", sdk::join(record.dtypes_declined, " "), ": ", record.refusal,
            "\n");
    }
  }
  for (size_t i = 0; i < std::min(record.findings.size(), most_findings); ++i) {
    print("          ", record.findings[i], "\n");
  }
  ++totals.kernels;
  totals.untried += calls == 0;
  totals.passed += record.passed;
  totals.differing += record.differing;
  totals.failed += record.failed;
}

// Those that the words name, by their own names or their packs'; with no words, all.
std::vector<const oprack_operator_info*> chosen_operators(const oprack_catalog& catalog,
                                                          const std::vector<std::string>& words) {
  std::vector<const oprack_operator_info*> chosen;
  std::vector<std::string_view> known;
  for (const auto* op : items(catalog.operators, catalog.operator_count)) {
    known.insert(known.end(), {op->name, op->pack});
    if (words.empty() || sdk::contains(words, op->name) || sdk::contains(words, op->pack)) {
      chosen.push_back(op);
    }
  }
  for (const std::string& word : words) {
    if (!sdk::contains(known, word)) {
      sdk::fail(OPRACK_NOT_FOUND, "there is no pack or operator '", word, "'",
                sdk::suggestion(word, known));
    }
  }
  return chosen;
}

void examine(const Runtime& runtime, Device device, const oprack_operator_info& op, uint64_t seed,
             Totals& totals) {
  // What is printed so far must survive a kernel that crashes.
  std::fflush(stdout);
  try {
    OperatorExam exam(runtime, device, op);
    const std::vector<KernelRecord>& records = exam.run(seed);
    if (records.empty()) print("none    ", op.name, ": no kernel for this device\n");
    for (const KernelRecord& record : records) report(op.name, record, totals);
  } catch (const Error& error) {
    const bool lacks_reference = error.status() == OPRACK_UNSUPPORTED;
    print(lacks_reference ? "untried " : "FAILED  ", op.name, ": no reference: ", error.what(),
          "\n");
    totals.failed += !lacks_reference;
  }
}

bool is_own_npu_kernel(const oprack_kernel_info* kernel) {
  return std::string_view(kernel->name).find(".pto.") != std::string_view::npos;
}

// Those kernels are opt-in, but the doctor tries them unless the user has said no.
bool should_turn_own_kernels_on(const Runtime& runtime) {
  const Catalog catalog = runtime.catalog();
  return sdk::or_empty(runtime.setting("npu_own_kernels")).empty() &&
         std::ranges::any_of(items(catalog->operators, catalog->operator_count), [](auto* op) {
           return std::ranges::any_of(items(op->kernels, op->kernel_count), is_own_npu_kernel);
         });
}

struct Workload {
  const char* op;
  const char* arguments;
  const char* when_emulated;
};

constexpr Workload workloads[] = {
    {"blas.gemm", "randn:c64:64x64 randn:c64:64x64", "randn:c64:9x8 randn:c64:8x7"},
    {"blas.gemm", "randn:c64:2048x2048 randn:c64:2048x2048", "randn:c64:130x70 randn:c64:70x9"},
    {"blas.inverse", "randn:c64:4096x8x8:diag=5", "randn:c64:3x8x8:diag=5"},
    {"blas.inverse", "randn:c64:48x256x256:diag=5", "randn:c64:2x70x70:diag=5"},
    {"elementwise.binary", "randn:f32:256x256x256 randn:f32:256x256x256 modes=cba,abc->abc",
     "randn:f32:9x9x9 randn:f32:9x9x9 modes=cba,abc->abc"},
    {"math.is_inf", "randn:f16:16777216", "randn:f16:1024"},
    {"math.pows", "randn:f16:16777216 exponent=3", "randn:f16:1024 exponent=3"}};

// Adds a row for each kernel that takes the call.
void race(const Runtime& runtime, Device device, const oprack_operator_info& op, const Call& call,
          Table& table, Totals& totals) {
  constexpr double seconds = 0.2;
  Reference reference(runtime, call);
  std::string label = sdk::concat(op.name, " (", call.arguments_text(), ")");
  for (const auto* kernel : items(op.kernels, op.kernel_count)) {
    if (kernel->skipped || std::string_view(kernel->device) != device.info().kind) continue;
    std::vector<std::string> row{kernel->name, is_own_npu_kernel(kernel) ? "oprack's" : "vendor's"};
    try {
      const PreparedCall prepared(runtime, call, device, {.kernel = kernel->name});
      spoil(prepared.outputs()[0], runtime.device());
      const Comparison comparison = reference.judge(prepared.run()[0], 0);
      ++(comparison.is_close() ? totals.passed : totals.differing);
      const Timing timing = measure(prepared, device, device.is_emulated() ? 0 : seconds, {});
      row.insert(row.end(),
                 {time_text(timing.median()),
                  comparison.is_close() ? sdk::concat(std::lround(100 * comparison.share), "%")
                                        : "FAILED: " + comparison.worst});
    } catch (const Error& error) {
      if (error.status() == OPRACK_UNSUPPORTED) continue;
      ++totals.failed;
      row.insert(row.end(), {"", sdk::concat("FAILED: ", error.what())});
    }
    if (!label.empty()) table.push_back({std::exchange(label, "")});
    row[0].insert(0, "  ");
    table.push_back(std::move(row));
  }
}

void compare_kinds(const Runtime& runtime, Device device,
                   const std::vector<const oprack_operator_info*>& operators, Totals& totals) {
  if (!sdk::contains(sdk::words(device.info().features), "own_kernels")) {
    return print("oprack's own NPU kernels were not tried: they are not built, or turned off\n");
  }
  std::fflush(stdout);
  Table table{{"Call and kernel", "Kind", device.is_emulated() ? "Emulator's time" : "Time",
               "Error, of the tolerance"}};
  for (const auto* op : operators) {
    for (const Workload& workload : workloads) {
      if (std::string_view(workload.op) != op->name) continue;
      const auto given =
          sdk::words(device.is_emulated() ? workload.when_emulated : workload.arguments);
      std::vector<std::string> words{op->name};
      words.insert(words.end(), given.begin(), given.end());
      race(runtime, device, *op, call_from(CommandLine({}, words), runtime), table, totals);
    }
  }
  print("\n== oprack's own kernels beside the vendor's\n");
  if (device.is_emulated())
    print("These are the emulator's times. They say nothing of an NPU's.\n");
  print_table(table);
}

Exit examine_all(const CommandLine& line, const Runtime& runtime) {
  const uint64_t seed = seed_from(line);
  const Catalog catalog = runtime.catalog(OPRACK_CATALOG_PROBE);
  const auto operators = chosen_operators(*catalog, line.positional());
  print_installation(runtime, *catalog);
  std::vector<std::string> names = line.all("device");
  for (const auto* entry : items(catalog->devices, catalog->device_count)) {
    if (entry->info && !line.has("device")) names.emplace_back(entry->name);
  }

  Totals totals;
  for (const std::string& name : names) {
    const Device device = runtime.device(name);
    print("\n== Kernels on ", device_label(device.name(), device.info()),
          ", against the CPU in double precision (seed ", seed, ")\n");
    for (const auto* op : operators) examine(runtime, device, *op, seed, totals);
    if (std::string_view(device.info().kind) == "npu") {
      compare_kinds(runtime, device, operators, totals);
    }
  }
  print("\n== Summary\n", counted(totals.kernels, "kernel"), ", ", totals.untried, " untried; ",
        counted(totals.passed, "call"), " passed, ", totals.differing, " differed, ", totals.failed,
        " failed\n");
  if (totals.kernels == 0) sdk::fail(OPRACK_NOT_FOUND, "no kernel was found to run");
  if (totals.failed > 0) return Exit::failed;
  return totals.differing > 0 ? Exit::differs : Exit::done;
}

Exit doctor(const CommandLine& line, const Runtime& runtime) {
  if (!should_turn_own_kernels_on(runtime)) return examine_all(line, runtime);
  Options options = runtime_options(line);
  options.settings.emplace_back("npu_own_kernels=1");
  return examine_all(line, Runtime(options));
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "[PACK|OPERATOR...]",
          "Report the installation, and test every kernel",
          "It shows versions, settings, packs and devices. Then it forces each kernel in turn, in\n"
          "each dtype of its operator, and compares it with the CPU in double precision.\n"
          "On an NPU it also times oprack's own kernels, if they are built, beside the vendor's.\n"
          "Attach the report when you tell us of a fault or of new hardware.\n",
          "oprack doctor\noprack doctor --device npu > report.txt\noprack doctor blas math.pow",
          {{"device,d", "DEVICE", "test this device alone; may be repeated", true}, seed_option},
          doctor};
}

}  // namespace oprack::runner
