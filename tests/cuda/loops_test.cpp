// Every loop of the generated kernels, against plain index arithmetic: on a GPU, or emulated.
#include <cstring>
#include <random>

#include "cuda/programs.hpp"
#include "pointwise/schedule.hpp"

namespace oprack::test {
namespace {

using cuda::LoopKind;
using Operands = std::vector<Operand>;
// From calloc, so that the gaps of a huge stride cost nothing.
using Memory = std::unique_ptr<char, decltype(&std::free)>;

constexpr int64_t guard_bytes = 256;

Buffer allocate(const oprack_layout& layout, int shift, std::vector<Memory>& owners) {
  const int64_t size = sdk::size_of(layout.dtype);
  int64_t below = 0;
  int64_t above = size;
  for (int axis = 0; axis < layout.rank; ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis] * size;
    (reach < 0 ? below : above) += std::abs(reach);
  }
  const int64_t origin = sdk::round_up(below, guard_bytes) + guard_bytes + shift * size;
  const size_t bytes = origin + above + guard_bytes;
  owners.emplace_back(static_cast<char*>(std::calloc(bytes, 1)), &std::free);
  return {{owners.back().get(), bytes}, origin};
}

// Runs the program and returns its variant, so that a test can confirm which loop it met.
cuda::Variant check_loop(const Shape& shape, const Operands& inputs, const Operands& outputs) {
  INFO("the shape is ", sdk::shape_text(shape), ", and the output's size ", outputs[0].size);
  const Chain chain(shape, inputs, outputs);
  std::vector<Memory> owners;
  std::vector<Buffer> got;
  std::vector<Buffer> want;
  for (size_t i = 0; i < chain.layouts.size(); ++i) {
    const bool is_input = i < inputs.size();
    const int shift = (is_input ? inputs[i] : outputs[i - inputs.size()]).shift;
    got.push_back(allocate(chain.layouts[i], shift, owners));
    want.push_back(is_input ? got.back() : allocate(chain.layouts[i], shift, owners));
  }

  std::mt19937_64 random(1);
  std::vector<char*> elements(want.size());
  for (int64_t index = 0; index < sdk::element_count(chain.layouts[0]); ++index) {
    for (size_t i = 0; i < want.size(); ++i) {
      const int64_t size = sdk::size_of(chain.layouts[i].dtype);
      elements[i] = &want[i].bytes[want[i].origin + sdk::offset_of(chain.layouts[i], index) * size];
      const uint64_t noise[] = {random() | 1, random()};
      const bool is_unset_input = i < inputs.size() && *elements[i] == 0;
      if (is_unset_input) std::memcpy(elements[i], noise, size);
    }
    chain.apply(elements);
  }

  (device().is_cpu() ? run_emulated : run_on_gpu)(chain, got);
  for (size_t i = inputs.size(); i < got.size(); ++i) {
    const auto first_wrong = std::ranges::mismatch(got[i].bytes, want[i].bytes).in1;
    CHECK(first_wrong - got[i].bytes.begin() == std::ssize(got[i].bytes));
  }
  return cuda::make_schedule(cuda::Program(&chain.program)).variant;
}

// The strides of a packed tensor whose axes lie in memory in `order`, outermost first.
Shape stored_as(const Shape& shape, const std::vector<int>& order) {
  Shape strides(shape.size());
  int64_t step = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = step;
    step *= shape[*axis];
  }
  return strides;
}

Shape reversed(const Shape& shape) {
  std::vector<int> order;
  for (auto axis = static_cast<int>(shape.size()); axis-- > 0;) order.push_back(axis);
  return stored_as(shape, order);
}

TEST_SUITE("loops") {
  TEST_CASE("small problems take one element to a thread, in any layout") {
    CHECK(check_loop({}, {{4}, {2}}, {{1}}).rounds == 1);
    check_loop({1000}, {{4, {-3}}, {2, {0}}}, {{1}});
    check_loop({7, 1, 5, 33}, {{4, reversed({7, 1, 5, 33})}, {2, {0, 9, -40, 1}}}, {{1}});
    const Shape twos(OPRACK_MAX_RANK, 2);
    CHECK(check_loop(twos, {{8, reversed(twos)}}, {{8}}).axis_limit == OPRACK_MAX_RANK);
  }

  TEST_CASE("contiguous operands take vectors, and scalars at a tail or a misaligned pointer") {
    CHECK(check_loop({140003}, {{2}, {2}}, {{1}}).width == 8);
    check_loop({140003}, {{2}, {2, {}, 1}}, {{1}});
    check_loop({140003}, {{2}, {2}}, {{1, {}, 4}});
    check_loop({140003}, {{2, {-1}}, {2, {3}}}, {{1, {2}}});
    CHECK(check_loop({131073}, {{1}}, {{1}}).width == 16);
    CHECK(check_loop({131073}, {{16}, {1}}, {{8}}).width == 1);
  }

  TEST_CASE("rows take vectors beside broadcast inputs") {
    const auto with_rows_of = [](int64_t length, int64_t pitch) {
      const int64_t rows = 140000 / length;
      return check_loop({rows, length}, {{4, {pitch, 1}}, {4, {0, 1}}, {4, {1, 0}}},
                        {{4, {pitch, 1}}});
    };
    CHECK(with_rows_of(36, 36).repeated == std::vector{0, 0, 1, 0});
    CHECK(with_rows_of(101, 104).width == 4);
    CHECK(with_rows_of(101, 101).width == 4);
    CHECK(with_rows_of(3, 3).width == 1);
  }

  TEST_CASE("a transposed input goes through tiles, at every element size") {
    for (const int size : {1, 2, 4, 8, 16}) {
      CHECK(check_loop({257, 515}, {{size, {1, 257}}}, {{size}}).kind == LoopKind::tiles);
    }
  }

  TEST_CASE("tiles take short axes, gaps, negative strides and high ranks") {
    const auto copy = [](const Shape& shape, const Shape& from, const Shape& to = {}) {
      CHECK(check_loop(shape, {{4, from}}, {{4, to}}).kind == LoopKind::tiles);
    };
    copy({3, 50000}, {1, 3});
    copy({50000, 3}, {1, 50000});
    copy({300, 301, 2}, {2, 600, 1});
    copy({130, 9, 129}, {-2, 300, -2700}, {-1200, 130, -1});
    copy({40, 4000}, {1, 40}, {8002, 2});
    Shape shape(OPRACK_MAX_RANK, 2);
    shape[1] = 3;
    shape[14] = 3;
    copy(shape, reversed(shape));
  }

  TEST_CASE("a chain of steps takes inputs in three orders, and gives two outputs") {
    const Shape shape = {53, 47, 61};
    const Operands inputs = {
        {4, reversed(shape)}, {2, stored_as(shape, {0, 2, 1})}, {8}, {1, {1, 0, 53}}};
    const cuda::Variant variant = check_loop(shape, inputs, {{4}, {4, reversed(shape)}});
    CHECK(variant.stagings == std::vector{0, 1, -1, 2, -1, -1});
  }
}

TEST_SUITE("large") {
  TEST_CASE("offsets past 2^31 take 64-bit indices") {
    const int64_t far = (int64_t{1} << 31) + 16;
    CHECK(check_loop({2, 70001}, {{1, {-far, 1}}}, {{1}}).index_bytes == 8);
    const cuda::Variant variant = check_loop({2, 300, 301}, {{1, {far, 1, 300}}}, {{1}});
    CHECK(variant.index_bytes == 8);
    CHECK(variant.kind == LoopKind::tiles);
  }
}

}  // namespace
}  // namespace oprack::test
