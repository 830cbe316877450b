// Turns the words of a command line into a call.
#include "call/arguments.hpp"

#include <unistd.h>

#include "oprack/sdk/dtype.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

// The text before '=', unless that sign belongs to a path or to an option such as ":low=1".
std::optional<std::string> name_in(const std::string& word) {
  const size_t end = word.find_first_of("=:/.[");
  if (end == 0 || end == std::string::npos || word[end] != '=') return std::nullopt;
  return word.substr(0, end);
}

// As a whole, or before the ":DTYPE:SHAPE" of a file with no header.
bool names_file(const std::string& word) {
  return access(word.c_str(), F_OK) == 0 ||
         access(word.substr(0, word.find(':')).c_str(), F_OK) == 0;
}

std::vector<std::string_view> argument_names(const oprack_schema& schema) {
  std::vector<std::string_view> names;
  for (const auto* input : items(schema.inputs, schema.input_count)) names.push_back(input->name);
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    names.push_back(attribute->name);
  }
  return names;
}

void check_usage(const Call& call, const Named& named) {
  const oprack_schema& schema = *call.schema;
  for (const auto* input : items(schema.inputs, schema.input_count)) {
    if (!named.contains(input->name)) {
      if (input->flags & OPRACK_ARGUMENT_OPTIONAL) continue;
      wrong_usage(call.op, ": the input ", input->name, " is missing");
    }
    if (named.at(input->name).empty()) wrong_usage(call.op, ": ", input->name, " has no value");
    if (input->scaled_by && !named.contains(input->scaled_by)) {
      wrong_usage(call.op, ": ", input->name, " is given without ", input->scaled_by,
                  ", which multiplies it; add ", input->scaled_by, "=1 or another value");
    }
  }
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    const auto given = named.find(attribute->name);
    if (given == named.end()) {
      if (attribute->default_value || (attribute->flags & OPRACK_ARGUMENT_OPTIONAL)) continue;
      wrong_usage(call.op, ": the attribute ", attribute->name, " is missing");
    }
    if (attribute->kind == OPRACK_KIND_MODES && given->second.ends_with('-')) {
      wrong_usage(call.op, ": ", attribute->name, " is '", given->second,
                  "', so the shell took the '>' of '->' for a redirection; ",
                  "write ':' in place of '->', or put the value in quotes");
    }
  }
}

// A real dtype may stand beside a complex one, and then the complex one holds more literals.
void offer(std::map<uint32_t, Dtype>& dtypes, uint32_t group, Dtype dtype) {
  Dtype& chosen = dtypes.emplace(group, dtype).first->second;
  if (sdk::is_complex_dtype(dtype) && !sdk::is_complex_dtype(chosen)) chosen = dtype;
}

}  // namespace

const char* const tensor_help =
    "A tensor is one of:\n"
    "  A.npy, A.bin             a file with a header\n"
    "  FILE:DTYPE:SHAPE         a file with none, such as iq.dat:i16:4096x2\n"
    "  2  1,2,3  '[[1],[2j]]'   numbers, of the other tensors' dtype, else f32; or 1,2,3:i64\n"
    "  KIND:DTYPE:SHAPE         where KIND is rand, randn, zeros, ones or eye; then optionally\n"
    "                           :low=-300:high=300, :diag=5 or :order=F\n"
    "The dtypes are bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64 c32 c64 c128.\n";

OptionList call_options(const OptionList& more) {
  OptionList options = {
      device_option,
      seed_option,
      {"kernel", "NAME", "force a kernel, by its full name or some of its parts"},
      {"patient", nullptr, "time every kernel that takes the call, and use the fastest"}};
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

Named bind_words(const std::string& owner, const std::vector<std::string_view>& known,
                 int32_t input_count, std::span<const std::string> words) {
  Named named;
  std::vector<std::string> unnamed;
  for (const std::string& word : words) {
    const std::optional<std::string> name = name_in(word);
    if (!name || (!sdk::contains(known, *name) && names_file(word))) {
      unnamed.push_back(word);
    } else if (!sdk::contains(known, *name)) {
      wrong_usage(owner, ": there is no argument '", *name, "' among ", sdk::join(known),
                  sdk::suggestion(*name, known));
    } else if (!named.emplace(*name, word.substr(name->size() + 1)).second) {
      wrong_usage(owner, ": ", *name, " is given twice");
    }
  }
  const auto inputs = items(known.data(), input_count);
  for (const std::string& word : unnamed) {
    const auto free = std::ranges::find_if(
        inputs, [&](std::string_view name) { return !named.contains(std::string(name)); });
    if (free == inputs.end()) {
      wrong_usage(owner, ": '", word, "' is a tensor too many, as the inputs are ",
                  sdk::join(inputs), "; give an attribute as NAME=VALUE");
    }
    named.emplace(*free, word);
  }
  return named;
}

const oprack_schema& schema_from(const CommandLine& line, const Runtime& runtime) {
  if (line.positional().empty()) wrong_usage("give an operator; 'oprack list' shows them");
  return runtime.schema(line.positional().front().c_str());
}

Call call_from(const CommandLine& line, const Runtime& runtime) {
  Call call;
  call.schema = &schema_from(line, runtime);
  call.op = line.positional().front();
  call.attributes = bind_words(call.op, argument_names(*call.schema), call.schema->input_count,
                               std::span(line.positional()).subspan(1));
  check_usage(call, call.attributes);
  std::vector<TensorArgument> tensors;
  for (const auto* input : items(call.schema->inputs, call.schema->input_count)) {
    const auto given = call.attributes.extract(input->name);
    tensors.push_back(
        {sdk::concat(call.op, ": ", input->name), given ? given.mapped() : "", input->dtype_group});
  }
  call.inputs = read_tensors(tensors, seed_from(line), runtime);
  return call;
}

PreparedCall prepare(const Call& call, Device device, const CommandLine& line,
                     const Runtime& runtime) {
  const std::string kernel = line.text("kernel");
  return {runtime,
          call,
          device,
          {.search = line.has("patient") ? OPRACK_SEARCH_PATIENT : OPRACK_SEARCH_DEFAULT,
           .kernel = kernel.empty() ? nullptr : kernel.c_str()}};
}

std::vector<Tensor> read_tensors(const std::vector<TensorArgument>& arguments, uint64_t seed,
                                 const Runtime& runtime) {
  std::vector<Tensor> tensors(arguments.size());
  const auto read = [&](size_t i, Dtype dtype) {
    tensors[i] = with_label(arguments[i].label, [&] {
      return parse_tensor(runtime.device(), arguments[i].text,
                          {.literal_dtype = dtype, .seed = seed, .sequence = i});
    });
  };

  std::map<uint32_t, Dtype> stated;
  std::map<uint32_t, Dtype> natural;
  std::vector<size_t> literals;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorArgument& argument = arguments[i];
    if (argument.text.empty()) continue;
    if (const auto own = with_label(argument.label, [&] { return literal_dtype(argument.text); })) {
      offer(natural, argument.dtype_group, *own);
      literals.push_back(i);
    } else {
      read(i, {});
      offer(stated, argument.dtype_group, tensors[i].dtype());
    }
  }
  stated.merge(natural);
  for (const size_t i : literals) read(i, stated.at(arguments[i].dtype_group));
  return tensors;
}

}  // namespace oprack::runner
