// From a name to a launch: attributes, the choice of kernel, plans and their cache.
#include <cmath>

#include "core/test_packs.hpp"
#include "support/allocations.hpp"

namespace oprack::test {
namespace {

TEST_CASE("a wrong call names the operator, the argument, what was wanted and what was found") {
  const Runtime owner = probe_runtime();
  const Tensor x = floats(owner, {1, 2});
  const auto refuses = [&](const char* op, Tensors inputs, Attributes attributes,
                           std::string_view message, Tensors out = {}) {
    const Error error = error_of([&] { owner.call(op, inputs, attributes, {.out = out}); });
    CHECK_MESSAGE(std::string_view(error.what()).starts_with(message), std::string(error.what()));
  };
  refuses("probe.scael", {x}, {}, "there is no operator 'probe.scael'; did you mean probe.scale?");
  refuses("scale", {x}, {}, "there is no operator 'scale'; did you mean probe.scale?");
  refuses("probe.scale", {}, {}, "probe.scale: the input x is missing");
  refuses("probe.scale", {x, x}, {}, "probe.scale: it has 1 input (x), but was given 2");
  refuses("probe.scale", {Tensor(owner.device(), OPRACK_I8, {2})}, {},
          "probe.scale: x is i8, but must be f32");
  refuses("probe.scale", {x.slice(0, 0, 1).reshape({})}, {},
          "probe.scale: x is a scalar, but must have at least 1 axis");
  refuses("probe.scale", {x}, {{"facter", 2}},
          "probe.scale: there is no attribute 'facter' (it takes factor, offset); did you mean "
          "factor?");
  refuses("probe.scale", {x}, {{"factor", "two"}}, "probe.scale: factor must be a number");
  refuses("probe.scale", {x}, {{"factor", "2j"}},
          "probe.scale: factor must be real, as the result is f32");
  refuses("probe.scale", {x}, {{"factor", 1}, {"factor", 2}}, "probe.scale: factor is given twice");
  refuses("probe.scale", {x}, {}, "probe.scale: out must be 2, but is 3",
          {floats(owner, {0, 0, 0})});
  refuses("probe.scale", {x}, {}, "probe.scale: out must be f32, but is f64",
          {Tensor(owner.device(), OPRACK_F64, {2})});
  refuses("probe.scale", {x}, {}, "probe.scale: out repeats elements",
          {floats(owner, {0}).broadcast({2})});
  refuses("probe.scale", {floats(runtime(), {1})}, {}, "probe.scale: x belongs to another runtime");
  refuses("probe.tasks", {}, {}, "probe.tasks: the attribute count is missing");
  refuses("probe.tasks", {}, {{"count", 1.5}},
          "probe.tasks: count must be a whole number, not 1.5");
  refuses("probe.tasks", {}, {{"count", 1}, {"meet", "maybe"}},
          "probe.tasks: meet must be one of no yes, not 'maybe'");
  refuses("probe.plan_number", {}, {{"list", "1,x"}},
          "probe.plan_number: list must be whole numbers");
  CHECK(owner.call("probe.tasks", {}, {{"count", "1"}, {"meet", "TRUE"}}).size() == 1);
}

TEST_CASE("numbers are read as people write them") {
  const auto parsed = [](const char* text) {
    return detail::result_of<Scalar>(oprack_scalar_parse, text);
  };
  const auto value = [&](const char* text) { return Number(parsed(text).real, parsed(text).imag); };
  CHECK(value(" +2.5 ") == Number(2.5, 0));
  CHECK(value("1e-3-2e+1j") == Number(1e-3, -20));
  CHECK(value("(1 + 2i)") == Number(1, 2));
  CHECK(value("-j") == Number(0, -1));
  CHECK(value("-inf+infj") == Number(-INFINITY, INFINITY));
  CHECK(std::isnan(value("NaN").real()));
  CHECK(oprack_scalar_integer(parsed("9007199254740993")) == 9007199254740993);
  CHECK(oprack_scalar_integer(parsed("18446744073709551615")) == -1);
  CHECK(oprack_scalar_integer(Scalar{-3, 0, 0}) == -3);
  for (const char* bad : {"", "1,5", "1+", "2jj", "--1", "0x10", "1+-2j"}) {
    check_fails([&] { parsed(bad); }, OPRACK_INVALID_ARGUMENT, {"is not a number"});
  }
  CHECK(parse_dtype("Complex64") == OPRACK_C64);
  check_fails([] { parse_dtype("flaot32"); }, OPRACK_INVALID_DTYPE, {"did you mean float32?"});
}

TEST_CASE("the kernel is chosen by priority, workspace, schema version, name or time") {
  const Runtime owner = probe_runtime();
  const Operation operation(owner, "probe.scale", {Descriptor(OPRACK_F32, {4})});
  const auto chosen = [&](const Operation& wanted, const Preference& preference) {
    return std::string(Plan(wanted, owner.device(), preference).kernel());
  };
  CHECK(chosen(operation, {}) == "probe.cpu.slow");
  CHECK(chosen(operation, {.workspace_limit = 999}) == "probe.cpu.quick");
  CHECK(chosen(operation, {.kernel = "probe.quick"}) == "probe.cpu.quick");
  CHECK(chosen(operation, {.search = OPRACK_SEARCH_PATIENT}) == "probe.cpu.quick");
  CHECK(chosen(Operation(owner, "probe.scale", {Descriptor(OPRACK_F32, {4})}, {}, {{"offset", 1}}),
               {}) == "probe.cpu.quick");
  CHECK(chosen(Operation(owner, "probe.scale", {Descriptor(OPRACK_F32, {0})}), {}).empty());
  check_fails([&] { chosen(operation, {.kernel = "slow", .workspace_limit = 0}); },
              OPRACK_UNSUPPORTED,
              {"probe.cpu.slow: it needs 1000 bytes of workspace, and the limit is 0"});
  check_fails([&] { chosen(operation, {.kernel = "quack"}); }, OPRACK_NOT_FOUND,
              {"quack", "probe.cpu.quick"});
}

TEST_CASE("a plan takes new scalars, checks its pointers, and outlives its runtime") {
  std::optional<Runtime> owner = probe_runtime();
  const Plan plan(
      Operation(*owner, "probe.scale", {Descriptor(OPRACK_F32, {2}, {}, 16)}, {}, {{"factor", 3}}),
      owner->device());
  const Tensor x = floats(*owner, {1, 2, 3});
  owner.reset();

  float y[2];
  plan.execute({x.data()}, {y});
  CHECK(y[1] == 6);
  const Scalar scalars[] = {{-2, 0, 0}};
  plan.execute({x.data()}, {y}, {.scalars = scalars});
  CHECK(y[1] == -4);

  const auto refuses = [&](const void* input, void* output, const ExecuteOptions& options,
                           std::string_view phrase) {
    check_fails([&] { plan.execute({input}, {output}, options); }, OPRACK_INVALID_ARGUMENT,
                {"probe.scale: ", phrase});
  };
  refuses(nullptr, y, {}, "pointer to x is null");
  refuses(x.data<float>() + 1, y, {}, "x must be aligned to 16 bytes");
  refuses(x.data(), x.data<float>() + 1, {}, "out overlaps x");
  refuses(x.data(), y, {.workspace = x.data<char>() + 4}, "workspace must be aligned");
}

TEST_CASE("a prepared call, and a repeated one-shot call, allocate nothing") {
  const Runtime owner = probe_runtime();
  const Tensor x = floats(owner, {1, 2});
  const Plan plan(Operation(owner, "probe.scale", {x}), owner.device(), {.kernel = "quick"});
  const auto one_shot = [&](double factor) {
    owner.call("probe.scale", {x}, {{"factor", factor}}, {.out = {x}, .kernel = "quick"});
  };
  const int64_t before_planning = allocation_count();
  one_shot(2);
  const int64_t before = allocation_count();
  plan.execute({x.data()}, {x.data()});
  one_shot(3);
  const int64_t after = allocation_count();
  CHECK(before > before_planning);
  CHECK(after == before);
  check_close(read(x), {6, 12});
}

TEST_CASE("one-shot calls share a plan unless something that it depends on differs") {
  const Runtime owner = probe_runtime();
  const Tensor x = floats(owner, std::vector<float>(5000));
  const auto number = [&](const Tensor& input, Attributes attributes = {}) {
    return *owner.call("probe.plan_number", {input}, attributes).data<int64_t>();
  };
  CHECK(number(x, {{"gain", 1}}) == 0);
  CHECK(number(x, {{"gain", 2}}) == 0);
  CHECK(number(x.slice(0, 0, 2)) == 1);
  CHECK(number(x.slice(0, 1, 3)) == 1);
  CHECK(number(x.slice(0, 0, 4, 2)) == 2);
  std::vector<int64_t> list(500);
  CHECK(number(x, {{"list", list}}) == 3);
  list.back() = 1;
  CHECK(number(x, {{"list", list}}) == 4);
  CHECK(number(x, {{"list", list}}) == 4);

  // The cache is bounded, and keeps what is in use.
  for (int64_t length = 3; length < 5000; ++length) {
    number(x.slice(0, 0, length));
    REQUIRE(number(x.slice(0, 0, 2)) == 1);
  }
  int replanned = 0;
  for (int64_t length = 3; length < 5000; ++length)
    replanned += number(x.slice(0, 0, length)) > 5001;
  CHECK(replanned > 3000);
}

TEST_CASE("a data error gives the lowest index, and no output") {
  const Runtime owner = probe_runtime();
  const Tensor x = floats(owner, {1, -1, -1});
  const oprack_tensor* input = x.handle();
  oprack_tensor* output = nullptr;
  CHECK(oprack_invoke(owner.handle(), "probe.scale", &input, 1, &output, 1, nullptr, 0, nullptr) ==
        OPRACK_DATA_ERROR);
  CHECK(std::string(oprack_last_error()) == "probe.scale: element 1 is negative");
  CHECK(output == nullptr);
}

TEST_CASE("a kernel may call another operator") {
  const Runtime owner = probe_runtime();
  check_close(read(owner.call("probe.forward", {floats(owner, {1, 2})}, {{"op", "probe.scale"}})),
              {1, 2});
  const Tensor bad = floats(owner, {1, -2});
  check_fails(
      [&] {
        owner.call("probe.forward", {bad}, {{"op", "probe.scale"}});
      },
      OPRACK_DATA_ERROR, {"probe.forward: the inner operator refused element 1"});
  check_fails(
      [&] {
        owner.call("probe.forward", {bad}, {{"op", "gone.op"}});
      },
      OPRACK_UNSUPPORTED, {"no pack 'gone'"});
  check_fails([&] { owner.call("probe.forward", {bad}); }, OPRACK_PACK_ERROR,
              {"cycle: probe.forward needs probe.forward"});
}

}  // namespace
TEST_CASE("null arguments are errors") {
  oprack_tensor* tensor = nullptr;
  oprack_plan* plan = nullptr;
  oprack_device* cpu = runtime().device().handle();
  CHECK(oprack_runtime_create(nullptr, nullptr) == OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_runtime_device(runtime().handle(), nullptr, &cpu) == OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_tensor_create(cpu, OPRACK_F32, 1, nullptr, nullptr, &tensor) ==
        OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_invoke(runtime().handle(), "a.b", nullptr, 1, &tensor, 1, nullptr, 0, nullptr) ==
        OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_plan_create(nullptr, cpu, nullptr, 0, &plan) == OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_plan_execute(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ==
        OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_copy(cpu, nullptr, cpu, nullptr, 1) == OPRACK_INVALID_ARGUMENT);
  CHECK(oprack_stream_synchronize(nullptr) == OPRACK_INVALID_ARGUMENT);
  CHECK(std::string(oprack_last_error()) == "the argument stream is null");
}

}  // namespace oprack::test
