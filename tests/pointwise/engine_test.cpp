// The CPU's pointwise engine, against a loop that takes one element at a time.
#include <cstring>
#include <numeric>
#include <random>

#include "device/cpu/pointwise/engine.hpp"
#include "oprack/sdk/program.hpp"
#include "support/harness.hpp"

namespace oprack::test {
namespace {

using sdk::Layout;
using sdk::Program;
using Bytes = std::vector<char>;
using Shape = std::vector<int64_t>;

constexpr Dtype dtypes[] = {OPRACK_U8, OPRACK_U16, OPRACK_U32, OPRACK_U64, OPRACK_C128};

// Every byte of both inputs, and the scalar, changes every byte of the result.
void mix(const char* a, const char* b, size_t from, char* result, size_t to, int64_t seed) {
  auto hash = static_cast<uint64_t>(seed);
  for (size_t i = 0; i < from; ++i) hash = (hash * 31 + a[i]) * 37 + b[i];
  for (size_t i = 0; i < to; ++i) result[i] = static_cast<char>((hash *= 0x9e3779b97f4a7c15) >> 56);
}

template <size_t from, size_t to>
void mix_tile(const void* const* inputs, void* output, const oprack_scalar* scalars,
              int64_t count) {
  if (count <= 0 || count % OPRACK_TILE_MULTIPLE != 0) FAIL_CHECK("a tile of ", count);
  for (int64_t i = 0; i < count; ++i) {
    mix(static_cast<const char*>(inputs[0]) + i * from,
        static_cast<const char*>(inputs[1]) + i * from, from, static_cast<char*>(output) + i * to,
        to, scalars->integer);
  }
}

template <size_t... pair>
const oprack_subkernel& mixer_among(Dtype from, Dtype to, std::index_sequence<pair...> /*pairs*/) {
  static constexpr Dtype inputs[][2] = {{dtypes[pair / 5], dtypes[pair / 5]}...};
  static constexpr oprack_subkernel all[] = {{sizeof(oprack_subkernel), 2, 1, dtypes[pair % 5],
                                              inputs[pair], mix_tile<1 << pair / 5, 1 << pair % 5>,
                                              nullptr, nullptr}...};
  return *std::ranges::find_if(all, [&](const oprack_subkernel& each) {
    return each.input_dtypes[0] == from && each.output_dtype == to;
  });
}

const oprack_subkernel& mixer(Dtype from, Dtype to) {
  return mixer_among(from, to, std::make_index_sequence<25>());
}

// Each width of streaming store in turn, as far as this processor has them.
const char* features_for([[maybe_unused]] uint64_t seed) {
#if defined(__x86_64__)
  if (seed % 3 == 2 && __builtin_cpu_supports("avx512f")) return "avx2 avx512f";
  if (seed % 3 >= 1 && __builtin_cpu_supports("avx2")) return "avx2";
#endif
  return "";
}

// A host of three threads whose tasks run last to first, and are counted.
struct Engine {
  int64_t tasks = 0;
  oprack_device_info cpu{};
  oprack_host host{};
  core::PointwiseEngine engine{host};
  const oprack_pointwise& table = engine.table();

  Engine() {
    cpu.cache_bytes[2] = 1 << 16;  // so that small outputs are written past it too
    host.device = &cpu;
    host.core = this;
    host.thread_count = 3;
    host.parallel_for = [](const oprack_host* self, int64_t count, oprack_task task, void* context,
                           oprack_error* error) {
      static_cast<Engine*>(self->core)->tasks += count;
      oprack_status status = OPRACK_OK;
      while (count > 0 && status == OPRACK_OK) status = task(context, --count, 0, error);
      return status;
    };
  }

  auto plan(const oprack_program& program) const {
    void* made = nullptr;
    oprack_error error;
    const oprack_status status = table.plan(&table, &program, &made, &error);
    if (status != OPRACK_OK) throw Error(status, error.message);
    return std::shared_ptr<void>(made, table.destroy);
  }
};

// Its memory ends where its elements do, so that a sanitizer sees any read past them.
struct Operand {
  Layout layout;
  std::shared_ptr<Bytes> memory;
  int64_t origin = 0;

  char* at(int64_t index) const {
    return memory->data() + (origin + sdk::offset_of(layout, index)) * sdk::size_of(layout.dtype);
  }
};

class Trial {
 public:
  explicit Trial(uint64_t seed) : bits_(seed) {}

  int64_t below(size_t limit) { return static_cast<int64_t>(bits_() % limit); }

  Shape shape(int64_t most_elements) {
    constexpr int64_t lengths[] = {1, 2, 3, 4, 7, 16, 33, 64, 65, 130, 257, 1000, 5001};
    Shape drawn;
    for (int64_t tries = below(7); tries > 0; --tries) {
      const int64_t length = lengths[below(std::size(lengths))];
      if (length > most_elements) continue;
      drawn.insert(drawn.begin() + below(drawn.size() + 1), length);
      most_elements /= length;
    }
    return drawn;
  }

  Operand operand(Dtype dtype, const Shape& shape, bool may_repeat) {
    Operand made{sdk::packed_layout(dtype, shape), nullptr};
    std::vector<size_t> axes(shape.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
    const bool is_permuted = below(2) == 0;
    const bool is_odd = below(2) == 0;
    for (size_t i = 1; is_permuted && i < axes.size(); ++i) std::swap(axes[i], axes[below(i + 1)]);
    int64_t step = is_odd && below(4) == 0 ? 2 : 1;
    int64_t reach = 1;
    for (const size_t axis : axes) {
      int64_t& stride = made.layout.strides[axis] =
          is_odd && may_repeat && below(3) == 0 ? 0 : step;
      reach += stride * (shape[axis] - 1);
      if (stride != 0) step = step * shape[axis] + (is_odd ? below(2) : 0);
      if (is_odd && below(4) == 0) {
        made.origin += stride * (shape[axis] - 1);
        stride = -stride;
      }
    }
    made.memory = std::make_shared<Bytes>(reach * sdk::size_of(dtype));
    for (char& byte : *made.memory) byte = static_cast<char>(noise_ = noise_ * 75 % 65537);
    return made;
  }

  // Draws a program and its operands, some in place, and checks all their memory after a launch.
  void check_program(Engine& engine, const Shape& shape, int64_t step_count) {
    Program program;
    std::vector<Program::Value> values;
    std::vector<Operand> inputs;
    for (int64_t count = 1 + below(3); count > 0; --count) {
      inputs.push_back(operand(dtypes[below(5)], shape, true));
      values.push_back(program.input(inputs.back().layout));
    }
    for (int32_t step = 0; step < step_count; ++step) {
      const Program::Value a = values[below(values.size())];
      Program::Value b = values.back();
      while (b.dtype != a.dtype) b = values[below(values.size())];
      values.push_back(program.apply(mixer(a.dtype, dtypes[below(5)]), {a, b}, step));
    }
    std::vector<Operand> outputs;
    std::vector<Operand> spare = inputs;
    std::erase_if(spare, [](const Operand& each) {
      return std::ranges::count(sdk::strides_of(each.layout), 0) > 0;
    });
    for (int64_t count = 1 + below(3); count > 0; --count) {
      const Program::Value result = count == 1 ? values.back() : values[below(values.size())];
      const auto twin = std::ranges::find(spare, result.dtype,
                                          [](const Operand& each) { return each.layout.dtype; });
      const bool is_in_place = twin != spare.end() && below(2) == 0;
      outputs.push_back(is_in_place ? *twin : operand(result.dtype, shape, false));
      if (is_in_place) spare.erase(twin);
      program.output(outputs.back().layout, result);
    }
    program.lend([&](const oprack_program& raw) { check_launch(engine, raw, inputs, outputs); });
  }

 private:
  static std::vector<Operand> expected(const oprack_program& program,
                                       const std::vector<Operand>& inputs,
                                       std::vector<Operand> outputs) {
    for (Operand& output : outputs) output.memory = std::make_shared<Bytes>(*output.memory);
    std::vector<std::array<char, 16>> values(program.input_count + program.step_count);
    const int64_t count = sdk::element_count(outputs[0].layout);
    for (int64_t index = 0; index < count; ++index) {
      auto value = values.begin();
      for (const Operand& input : inputs) {
        std::memcpy(value++->data(), input.at(index), sdk::size_of(input.layout.dtype));
      }
      for (const oprack_step* step : std::span(program.steps, program.step_count)) {
        mix(values[step->inputs[0]].data(), values[step->inputs[1]].data(),
            sdk::size_of(step->subkernel->input_dtypes[0]), value++->data(),
            sdk::size_of(step->subkernel->output_dtype), step->first_scalar);
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        std::memcpy(outputs[i].at(index), values[program.results[i]].data(),
                    sdk::size_of(outputs[i].layout.dtype));
      }
    }
    return outputs;
  }

  static void check_launch(Engine& engine, const oprack_program& program,
                           const std::vector<Operand>& inputs,
                           const std::vector<Operand>& outputs) {
    const std::vector<Operand> want = expected(program, inputs, outputs);
    void* pointers[2][3] = {};
    for (size_t i = 0; i < inputs.size(); ++i) pointers[0][i] = inputs[i].at(0);
    for (size_t i = 0; i < outputs.size(); ++i) pointers[1][i] = outputs[i].at(0);
    std::vector<oprack_scalar> scalars(program.step_count);
    for (int32_t i = 0; i < program.step_count; ++i) scalars[i].integer = i;
    const oprack_launch launch{sizeof launch, pointers[0], pointers[1], scalars.data(),
                               nullptr,       nullptr,     nullptr,     0};
    sdk::checked(engine.table.launch, engine.plan(program).get(), &launch);
    for (size_t i = 0; i < outputs.size(); ++i) {
      CHECK_MESSAGE((*outputs[i].memory == *want[i].memory), "output ", i, " of shape ",
                    sdk::shape_text(outputs[i].layout));
    }
  }

  std::mt19937_64 bits_;
  uint32_t noise_ = 1;
};

TEST_CASE("small programs match for any strides, and wake no thread") {
  Engine engine;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    INFO("seed ", seed);
    Trial trial(seed);
    trial.check_program(engine, trial.shape(4000), trial.below(4));
  }
  CHECK(engine.tasks == 0);
}

TEST_CASE("one step on less than a tile matches") {
  Engine engine;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    INFO("seed ", seed);
    Trial trial(seed);
    trial.check_program(engine, {1 + trial.below(seed % 2 ? 4 : 70)}, 1);
  }
}

TEST_CASE("programs of many blocks and tasks match") {
  Engine engine;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    INFO("seed ", seed);
    engine.cpu.cache_bytes[1] = seed % 2 << 20;  // which sets the size of a block
    engine.cpu.features = features_for(seed);
    Trial trial(seed);
    trial.check_program(engine, trial.shape(300000), trial.below(3));
  }
  CHECK(engine.tasks > 0);
}

TEST_CASE("long vectors match, wherever their lines and tasks begin") {
  Engine engine;
  for (uint64_t seed = 0; seed < 120; ++seed) {
    INFO("seed ", seed);
    engine.cpu.cache_bytes[2] = seed < 60 ? 1 << 16 : 32 << 20;  // streamed, and then cached
    engine.cpu.features = features_for(seed);
    Trial trial(seed);
    trial.check_program(engine, {20'000 + trial.below(60'000)}, trial.below(3));
  }
}

TEST_CASE("long programs and the highest rank match") {
  Engine engine;
  for (uint64_t seed = 0; seed < 5; ++seed) {
    Trial trial(seed);
    trial.check_program(engine, {37, 70}, 200);
    trial.check_program(engine, Shape(OPRACK_MAX_RANK, 2), 1);
  }
}

TEST_CASE("a program that holds too many values at once is declined") {
  const Layout layout = sdk::packed_layout(OPRACK_U8, Shape{5});
  Program program;
  std::vector<Program::Value> values(200, program.input(layout));
  const oprack_subkernel& step = mixer(OPRACK_U8, OPRACK_U8);
  for (Program::Value& value : values) value = program.apply(step, {value, value});
  Program::Value sum = values[0];
  for (const Program::Value& value : values) sum = program.apply(step, {sum, value});
  program.output(layout, sum);
  check_fails([&] { program.lend([](const oprack_program& raw) { Engine().plan(raw); }); },
              OPRACK_UNSUPPORTED, {"values at once"});
}

TEST_CASE("a malformed program is refused with its fault") {
  Layout input = sdk::packed_layout(OPRACK_U8, Shape{2, 3});
  Layout output = input;
  const Layout* layouts[] = {&input, &output};
  oprack_subkernel subkernel = mixer(OPRACK_U8, OPRACK_U8);
  int32_t reads[] = {0, 0};
  oprack_step step{sizeof step, 0, &subkernel, reads};
  const oprack_step* steps[] = {&step};
  int32_t result = 1;
  oprack_program program{sizeof program, 1, 1, 1, layouts, layouts + 1, steps, &result, 0, 0};
  const Engine engine;
  const auto refuses = [&](auto& field, auto wrong, std::string_view phrase,
                           oprack_status status = OPRACK_PACK_ERROR) {
    const auto right = std::exchange(field, wrong);
    check_fails([&] { engine.plan(program); }, status, {phrase});
    field = right;
  };
  refuses(program.struct_size, 8, "no results");
  refuses(program.steps, nullptr, "steps are missing");
  refuses(program.input_count, -1, "inputs are missing");
  refuses(layouts[0], nullptr, "input 0 is null");
  refuses(input.rank, 17, "rank 17");
  refuses(input.shape[1], 4, "2x4");
  refuses(input.dtype, OPRACK_U16, "value 0 is u16");
  refuses(output.shape[0], 0, "extent of 0");
  refuses(output.strides[0], 0, "repeats");
  refuses(output.dtype, OPRACK_F32, "output 0 takes f32");
  refuses(reads[1], 1, "takes value 1");
  refuses(result, -1, "takes value -1");
  refuses(step.subkernel, nullptr, "no sub-kernel");
  refuses(step.first_scalar, -1, "from -1");
  refuses(subkernel.input_count, 17, "17 inputs");
  refuses(subkernel.tile, nullptr, "no code for the CPU", OPRACK_UNSUPPORTED);
  CHECK(engine.plan(program) != nullptr);
}

}  // namespace
}  // namespace oprack::test
