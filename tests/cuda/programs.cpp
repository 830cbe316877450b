// Builds the tests' pointwise programs.
#include "cuda/programs.hpp"

#include <cstring>

#include "oprack/sdk/layout.hpp"
#include "pointwise/source.hpp"

namespace oprack::test {
namespace {

#define COMPILE_AND_QUOTE(name, ...) __VA_ARGS__ constexpr const char* name = #__VA_ARGS__;

COMPILE_AND_QUOTE(
    mix_source,
    inline void mix_bytes(const void* const* inputs, const int* sizes, void* output,
                          long long seed) {
      auto hash = static_cast<unsigned>(seed);
      for (int input = 0; input < 2; ++input) {
        const auto* bytes = static_cast<const unsigned char*>(inputs[input]);
        for (int i = 0; i < sizes[input]; ++i) hash = hash * 31 + bytes[i];
      }
      for (int i = 0; i < sizes[2]; ++i) static_cast<unsigned char*>(output)[i] = hash >> i;
    }

    template <int first, int second, int result>
    void mix(const void* const* inputs, void* output, const void* scalars) {
      const int sizes[] = {first, second, result};
      mix_bytes(inputs, sizes, output, static_cast<const long long*>(scalars)[2]);
    })

oprack_dtype dtype_of_size(int size) {
  return size == 16 ? OPRACK_C128 : OPRACK_DTYPE(OPRACK_CODE_UINT, static_cast<uint8_t>(8 * size));
}

}  // namespace

Chain::Chain(const Shape& shape, const std::vector<Operand>& inputs,
             const std::vector<Operand>& outputs) {
  for (const auto* operands : {&inputs, &outputs}) {
    for (const Operand& operand : *operands) {
      layouts.push_back(sdk::packed_layout(dtype_of_size(operand.size), shape));
      std::ranges::copy(operand.strides, layouts.back().strides);
    }
  }
  for (const oprack_layout& layout : layouts) layout_pointers_.push_back(&layout);

  const auto input_count = static_cast<int32_t>(inputs.size());
  const int size = outputs[0].size;
  int32_t latest = 0;
  for (int32_t next = 1; next < input_count; ++next) {
    const int latest_size = latest == 0 ? inputs[0].size : size;
    Storage& kept = storage_.emplace_back(
        Storage{sdk::concat("mix<", latest_size, ", ", inputs[next].size, ", ", size, '>'),
                {dtype_of_size(latest_size), layouts[next].dtype},
                {latest, next},
                {}});
    subkernels.push_back({sizeof(oprack_subkernel), 2, 1, dtype_of_size(size), kept.input_dtypes,
                          nullptr, mix_source, kept.function.c_str()});
    kept.step = {sizeof(oprack_step), next - 1, &subkernels.back(), kept.inputs};
    steps_.push_back(&kept.step);
    scalars.push_back({7.0 * next, 0, 0});
    latest = input_count + next - 1;
  }
  while (results.size() < outputs.size()) results.push_back(latest--);
  program = {sizeof program,
             input_count,
             int32_t(outputs.size()),
             int32_t(steps_.size()),
             layout_pointers_.data(),
             layout_pointers_.data() + input_count,
             steps_.data(),
             results.data(),
             0,
             0};
}

void Chain::apply(std::span<char* const> operands) const {
  const int input_count = program.input_count;
  if (steps_.empty()) std::memcpy(operands[1], operands[0], sdk::size_of(layouts[0].dtype));
  char value[16];
  for (int step = 0; step < program.step_count; ++step) {
    const oprack_subkernel& subkernel = subkernels[step];
    const void* inputs[] = {step == 0 ? operands[0] : value, operands[step + 1]};
    const int sizes[] = {subkernel.input_dtypes[0].bits / 8, subkernel.input_dtypes[1].bits / 8,
                         subkernel.output_dtype.bits / 8};
    mix_bytes(inputs, sizes, value, static_cast<long long>(scalars[step].real));
    const int output = program.step_count - 1 - step;
    if (output < program.output_count) std::memcpy(operands[input_count + output], value, sizes[2]);
  }
}

oprack_launch Chain::launch(const std::vector<void*>& operands) const {
  oprack_launch given{};
  given.struct_size = sizeof given;
  given.inputs = operands.data();
  given.outputs = operands.data() + program.input_count;
  given.scalars = scalars.data();
  return given;
}

std::string source_of(const oprack_program& program) {
  const cuda::Program checked(&program);
  return cuda::kernel_source(checked, cuda::make_schedule(checked));
}

void check_throws(const std::function<void()>& action, oprack_status status,
                  std::initializer_list<std::string_view> phrases) {
  const auto with_public_error = [&] {
    try {
      action();
    } catch (const sdk::Error& error) {
      throw Error(error.status(), error.what());
    }
  };
  check_fails(with_public_error, status, phrases);
}

std::filesystem::path program_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

}  // namespace oprack::test
