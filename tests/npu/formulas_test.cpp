// Tests formulas and composites that have no NPU kernel, and so run there as steps.
#include "npu/emulator.hpp"
#include "npu/like_cpu.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::test {
namespace {

struct Case {
  std::string name;
  int input_count;
  std::vector<Dtype> dtypes;
  const char* scalar = nullptr;
  std::vector<const char*> values = {nullptr};

  std::string op() const { return "npu_formulas." + name; }
};

const std::vector<Case>& cases() {
  static const std::vector<Case> all{
      {"softsign", 1, {OPRACK_F16, OPRACK_BF16, OPRACK_F32, OPRACK_F64}},
      {"shrink", 2, {OPRACK_F16, OPRACK_F32, OPRACK_F64}, "limit", {"0.75", "-1"}},
      {"activations", 1, {OPRACK_F32, OPRACK_F64}},
      {"skipping", 1, {OPRACK_F32}},
      {"mix", 2, {OPRACK_C32, OPRACK_C64}, "gain", {"0.5-2j", "1"}},
      {"wrapped", 2, {OPRACK_U8, OPRACK_I16, OPRACK_U32, OPRACK_I64}, "step", {"100", "0"}},
      {"is_near", 2, {OPRACK_BF16, OPRACK_F32}, "distance", {"1.5", "0.001"}}};
  return all;
}

Array values_for(Dtype dtype, const Shape& shape, uint64_t seed) {
  if (!sdk::is_integer_dtype(dtype)) return uniform_array(dtype, shape, seed, -3, 3);
  return uniform_array(dtype, shape, seed, dtype.code == OPRACK_CODE_UINT ? 0 : -20, 20);
}

// Both devices round each step in the compute dtype, and the result once.
double tolerance_of(Dtype dtype) {
  return std::max(epsilon_of(dtype), 16 * epsilon_of(sdk::compute_dtype(dtype)));
}

void for_each_call(const std::function<void(const Case&, Dtype, Attributes)>& check_call) {
  for (const Case& formula : cases()) {
    for (const Dtype dtype : formula.dtypes) {
      for (const char* value : formula.values) {
        INFO(formula.name, " in ", to_text(dtype), " with ", sdk::or_empty(value));
        if (value) {
          check_call(formula, dtype, {{formula.scalar, value}});
        } else {
          check_call(formula, dtype, {});
        }
      }
    }
  }
}

int64_t launches_of(const char* op, Tensors inputs, Attributes attributes = {}) {
  const auto count = [cann = Emulator::shared()] {
    return cann.calls("operators") + cann.calls("aclrtLaunchKernelWithHostArgs");
  };
  const int64_t before = count();
  runtime().call(op, inputs, attributes);
  return count() - before;
}

TEST_CASE("a formula agrees with the CPU, with any strides and with broadcasting") {
  for_each_call([](const Case& formula, Dtype dtype, Attributes attributes) {
    const std::pair<Order, Shape> layouts[] = {{Order::row_major, {5, 7}},
                                               {Order::column_major, {7}},
                                               {Order::backwards, {2, 5, 1}},
                                               {Order::gapped, {}}};
    for (const auto& [order, second_shape] : layouts) {
      const Placed placed[] = {Placed(values_for(dtype, {5, 7}, 1), order),
                               Placed(values_for(dtype, second_shape, 2))};
      const std::vector<Tensor> inputs(placed, placed + formula.input_count);
      check_like_cpu(formula.op().c_str(), inputs, attributes, tolerance_of(dtype));
    }
  });
}

TEST_CASE("a formula may write over any of its inputs") {
  for_each_call([](const Case& formula, Dtype dtype, Attributes attributes) {
    for (const Order order : {Order::row_major, Order::gapped}) {
      for (int target = 0; target < formula.input_count; ++target) {
        const Placed placed[] = {Placed(values_for(dtype, {5, 7}, 1), order),
                                 Placed(values_for(dtype, {5, 7}, 2), order)};
        const std::vector<Tensor> inputs(placed, placed + formula.input_count);
        const Array want = read(runtime().call(formula.op().c_str(), on_cpu(inputs), attributes));
        if (want.dtype() != dtype) return;
        runtime().call(formula.op().c_str(), inputs, attributes, {.out = {inputs[target]}});
        check_close(placed[target].read(), want.values(), tolerance_of(dtype), tolerance_of(dtype));
      }
    }
  });
}

TEST_CASE("a formula keeps its special values") {
  const std::vector<Number> special{0.0, -0.0, 2, -1e-40, 1e30, -1e30, HUGE_VAL, -HUGE_VAL, NAN};
  const Placed column(Array(OPRACK_F32, {std::ssize(special), 1}, special));
  const Placed row(Array(OPRACK_F32, {std::ssize(special)}, special));
  for (const Case& formula : cases()) {
    if (!sdk::contains(formula.dtypes, OPRACK_F32)) continue;
    CAPTURE(formula.name);
    std::vector<Tensor> inputs{column, row};
    inputs.resize(formula.input_count);
    check_like_cpu(formula.op().c_str(), inputs, {}, tolerance_of(OPRACK_F32));
  }
}

TEST_CASE("fma does not overflow unless its result does") {
  const Placed x(Array(OPRACK_F64, {5}, {1e308, 1e308, 1e308, HUGE_VAL, 0.1}));
  const Placed y(Array(OPRACK_F64, {5}, {10, 2, 1e308, 1e-300, 10}));
  const Placed z(Array(OPRACK_F64, {5}, {-HUGE_VAL, -1e308, -1e308, 1, -1}));
  check_like_cpu("elementwise.fma", {x, y, z});
}

TEST_CASE("a formula that cannot be recorded is refused with the reason") {
  const Placed x(Array(OPRACK_F32, {1}, {3}));
  check_fails([&] { runtime().call("npu_formulas.exponent_bits", {x}); }, OPRACK_UNSUPPORTED,
              {"npu_formulas.exponent_bits", "cannot be recorded", "bits", "cpu can run it"});
}

TEST_CASE("steps that need more workspace than the limit are refused with the size") {
  const Operation operation(runtime(), "npu_formulas.softsign", {Descriptor(OPRACK_F64, {100})});
  const uint64_t bytes = Plan(operation, device()).workspace_bytes();
  CHECK(Plan(operation, device(), {.workspace_limit = bytes}).workspace_bytes() == bytes);
  check_fails([&] { Plan(operation, device(), {.workspace_limit = 0}); }, OPRACK_UNSUPPORTED,
              {std::to_string(bytes) + " bytes of workspace", "the limit is 0"});
}

TEST_CASE("each arithmetic step is at most one launch, and a constant adds none") {
  const Placed x(uniform_array(OPRACK_F32, {100}, 1));
  CHECK(launches_of("npu_formulas.softsign", {x}) <= 3);
  CHECK(launches_of("math.rsqrt", {x}) <= 2);
  CHECK(launches_of("math.exp2", {x}) == 1);
  CHECK(launches_of("elementwise.clamp", {x, x, x}) <= 2);
  CHECK(launches_of("elementwise.binary", {x, x}, {{"op_a", "exp"}}) <= 2);
}

}  // namespace
}  // namespace oprack::test
