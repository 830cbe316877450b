// What must hold of each parser, whatever its input.
#include "targets.hpp"

#include <unistd.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "graph/given_value.hpp"
#include "graph/options.hpp"
#include "oprack/oprack.hpp"
#include "oprack/sdk/layout.hpp"
#include "pack/attribute_value.hpp"
#include "pack/mode_labels.hpp"

namespace oprack::fuzz {
namespace {

namespace fs = std::filesystem;

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", std::string(property).c_str());
  std::abort();
}

// Runs `parse`, and says whether it succeeded.
bool accepts(const std::function<void()>& parse) {
  const auto check_refusal = [](const auto& error) {
    require(*error.what() != '\0', "a refusal has a message");
    require(error.status() != OPRACK_INTERNAL_ERROR,
            sdk::concat("a refusal is no internal error: ", error.what()));
  };
  try {
    parse();
    return true;
  } catch (const Error& error) {
    check_refusal(error);
  } catch (const sdk::Error& error) {
    check_refusal(error);
  }
  return false;
}

// Fuzzed text names files and sizes, so it gets a folder of its own and only small tensors.
class Sandbox {
 public:
  Sandbox() {
    require(mkdtemp(root_.data()) != nullptr, "there is a temporary folder");
    setenv("HOME", root_.c_str(), 1);  // for a path that is "~"
    fs::create_directories(path("pack"));
    put("pack/one.so", "1");
    put("pack/two.so", "22");
    put("x.dat", "123456");
    const oprack_allocator allocator{sizeof allocator, nullptr, allocate, release};
    check(oprack_device_set_allocator(cpu().handle(), &allocator));
    save(parse_tensor(cpu(), "[[1,2,3],[4,5,6]]"), path("x.npy"));
    probe.schema("probe.scale");
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() { fs::remove_all(root_); }

  // Files are one level down, so that ".." is inside the sandbox too.
  std::string path(std::string_view name) const { return sdk::concat(root_, "/files/", name); }
  std::string put(std::string_view name, const std::string& bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }
  Device cpu() const { return probe.device(); }

  static Runtime runtime_with(const std::string& pack) {
    return Runtime({.pack_paths = {pack},
                    .num_threads = 1,
                    .log = "off",
                    .flags = OPRACK_IGNORE_ENVIRONMENT | OPRACK_NO_DEFAULT_PACKS});
  }

  // This runtime's pack is the only library that is ever opened.
  const Runtime probe = runtime_with(PROBE_PACK);

 private:
  static void* allocate(void*, uint64_t bytes) {
    constexpr uint64_t most_bytes = 16 << 10;
    return bytes <= most_bytes ? std::aligned_alloc(256, bytes) : nullptr;
  }
  static void release(void*, void* memory, uint64_t) { std::free(memory); }

  std::string root_ = fs::temp_directory_path() / "oprack-fuzz-XXXXXX";
};

const Sandbox& sandbox() {
  static const Sandbox made;
  return made;
}

// TOML can also write a slash as an escape.
bool may_leave_sandbox(const std::string& text) {
  return sdk::contains(text, '/') || sdk::lower_case(text).find("002f") != std::string::npos;
}

bool is_same(const Tensor& a, const Tensor& b) {
  if (!(a.dtype() == b.dtype()) || !std::ranges::equal(a.shape(), b.shape())) return false;
  return a.size() == 0 || std::memcmp(a.to(a.device()).data(), b.to(b.device()).data(),
                                      a.size() * sdk::size_of(a.dtype())) == 0;
}

// Returns the path.
std::string check_survives_saving(const Tensor& tensor, std::string_view name) {
  std::string path = sandbox().path(name);
  save(tensor, path);
  require(is_same(tensor, load(sandbox().cpu(), path)), "what is saved loads again");
  return path;
}

// Null if it is refused.
Tensor try_load(const std::string& path) {
  Tensor tensor;
  accepts([&] { tensor = load(sandbox().cpu(), path); });
  return tensor;
}

bool npy_file(const std::string& input) {
  const Tensor tensor = try_load(sandbox().put("in.npy", input));
  if (tensor) check_survives_saving(tensor, "out.npy");

  constexpr size_t least_pipe_capacity = 4096;
  if (int ends[2]; input.size() <= least_pipe_capacity && pipe(ends) == 0) {
    require(write(ends[1], input.data(), input.size()) == std::ssize(input), "a pipe takes it");
    close(ends[1]);
    const Tensor piped = try_load(sdk::concat("/dev/fd/", ends[0]));
    close(ends[0]);
    require(tensor && piped ? is_same(tensor, piped) : !tensor && !piped, "a pipe reads as a file");
  }
  return bool(tensor);
}

bool bin_file(const std::string& input) {
  const Tensor tensor = try_load(sandbox().put("in.bin", input));
  if (!tensor) return false;
  std::ifstream saved(check_survives_saving(tensor, "out.bin"), std::ios::binary);
  require(std::string(std::istreambuf_iterator<char>(saved), {}) == input, "it is saved as it was");
  return true;
}

bool tensor_argument(const std::string& input) {
  if (may_leave_sandbox(input)) return false;
  const std::string folder = sandbox().path(".");
  const auto parse = [&](const std::string& text) {
    return parse_tensor(sandbox().cpu(), text, {.folder = folder.c_str()});
  };
  std::optional<Dtype> natural;
  const bool is_sound = accepts([&] { natural = literal_dtype(input); });
  Tensor tensor;
  if (!accepts([&] { tensor = parse(input); })) return false;
  require(is_sound, "what parses can be asked for its dtype");
  const std::string again =
      natural ? sdk::concat(input.c_str(), ":", oprack_dtype_name(*natural)) : input;
  require(is_same(tensor, parse(again)), "it reads the same again, with its dtype named");
  check_survives_saving(tensor, "out.bin");
  return true;
}

std::string exact_text(double number) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number).ptr};
}

// As a user would type it.
std::string text_of(const oprack_value& value) {
  const std::span items(value.items, value.item_count);
  const oprack_scalar& number = value.number;
  std::vector<std::string> words;
  switch (value.kind) {
    case OPRACK_KIND_INTEGER:
      return sdk::concat(number.integer);
    case OPRACK_KIND_REAL:
      return exact_text(number.real);
    case OPRACK_KIND_COMPLEX:
      return sdk::concat(exact_text(number.real), std::signbit(number.imag) ? "" : "+",
                         exact_text(number.imag), "j");
    case OPRACK_KIND_ENUM:
      return number.integer == 0 ? "no" : "yes";
    case OPRACK_KIND_DTYPE:
      return sdk::concat(value.dtype.code, ":", value.dtype.bits, ":", value.dtype.lanes);
    case OPRACK_KIND_INTEGER_LIST:
      for (const int64_t item : items) words.push_back(sdk::concat(item));
      return sdk::join(words);
    default:
      for (const core::Labels& labels : core::unflatten_modes(items)) {
        words.emplace_back(labels.begin(), labels.end());
      }
      return sdk::concat(sdk::join(std::span(words).first(words.size() - 1)), "->", words.back());
  }
}

// The input counts as accepted if it suits an attribute of any kind.
bool attribute_text(const std::string& input) {
  bool suits_any = false;
  for (const oprack_kind kind :
       {OPRACK_KIND_INTEGER, OPRACK_KIND_REAL, OPRACK_KIND_COMPLEX, OPRACK_KIND_ENUM,
        OPRACK_KIND_INTEGER_LIST, OPRACK_KIND_DTYPE, OPRACK_KIND_MODES}) {
    oprack_attribute attribute{};
    attribute.name = "it";
    attribute.kind = kind;
    attribute.choices = "no yes|true";
    std::optional<core::AttributeValue> value;
    if (!accepts([&] { value.emplace(attribute, oprack_value_text(input.c_str())); })) continue;
    suits_any = true;
    const core::graph::GivenValue first(value.value().view());
    require(first.is(core::AttributeValue(attribute, first.view()).view()),
            "a value reads the same as its own kind");
    const std::string text = text_of(first.view());
    require(
        text == text_of(core::AttributeValue(attribute, oprack_value_text(text.c_str())).view()),
        "a value reads the same when it is typed again");
  }
  return suits_any;
}

bool graph_options(const std::string& input) {
  using core::graph::Option;
  const auto values_of = [](const core::graph::Options& options) {
    return std::array{options.value(Option::split_mode), options.value(Option::early_start),
                      options.value(Option::debug_sync_all), options.value(Option::profiling),
                      options.value(Option::fusion)};
  };
  core::graph::Options options;
  const bool is_accepted = accepts([&] { options.set(input); });
  const auto values = values_of(options);
  require(is_accepted || values == values_of({}), "a refusal changes no option");
  const auto is_switch = [](int value) { return value == 0 || value == 1; };
  require(
      values[0] >= 1 && values[0] <= 64 && std::all_of(values.begin() + 1, values.end(), is_switch),
      "each option is in its range");
  return is_accepted;
}

// A catalog that does not probe opens no library.
bool manifest(const std::string& input) {
  static const Runtime runtime = Sandbox::runtime_with(sandbox().path("pack"));
  sandbox().put("pack/pack.toml", input);
  runtime.rescan();
  const Catalog catalog = runtime.catalog();
  require(catalog->pack_count == 1, "a pack is listed, whatever its manifest says");
  const oprack_pack_info& pack = *catalog->packs[0];
  if (pack.skipped) {
    require(catalog->operator_count == 0, "a skipped pack has no operators");
    return false;
  }
  require(pack.library_count > 0, "a pack in use has a library");
  for (const oprack_library_info* library : std::span(pack.libraries, pack.library_count)) {
    require(fs::is_regular_file(fs::path(pack.folder) / library->file),
            "a library is a file in its pack's folder");
  }
  for (const oprack_operator_info* op : std::span(catalog->operators, catalog->operator_count)) {
    const auto parts = sdk::split(op->name, '.');
    require(parts.size() == 2 && parts[0] == pack.name, "an operator is named pack.operator");
  }
  return true;
}

// The graph is planned for inputs of one shape. It is not run, as the probe pack's kernels sleep.
bool graph_file(const std::string& input) {
  const Sandbox& box = sandbox();
  if (may_leave_sandbox(input)) return false;
  return accepts([&] {
    const CompiledGraph graph(Graph(box.probe, box.put("in.toml", input)), box.cpu());
    const oprack_graph_names& names = graph.names();
    const std::vector<Tensor> inputs(names.input_count, Tensor(box.cpu(), OPRACK_F32, {2, 3}));
    std::vector<Attribute> parameters;
    for (const char* name : std::span(names.parameters, names.parameter_count)) {
      parameters.emplace_back(name, 1);
    }
    const std::vector<Tensor> outputs = graph.prepare(inputs, {.parameters = parameters});
    require(!outputs.empty() && std::ranges::all_of(outputs, &Tensor::handle),
            "a graph that is prepared gives each output");
    require(accepts([&] { graph.explain(); }), "a graph that is prepared can be explained");
  });
}

}  // namespace

Target find_target(const std::string& name) {
  const std::map<std::string, Target> targets = {
      {"npy", npy_file},           {"bin", bin_file},
      {"tensor", tensor_argument}, {"attribute", attribute_text},
      {"options", graph_options},  {"manifest", manifest},
      {"graph", graph_file}};
  require(targets.contains(name), sdk::concat("there is a target named '", name, "'"));
  return targets.at(name);
}

}  // namespace oprack::fuzz
