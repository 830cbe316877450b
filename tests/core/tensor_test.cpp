// Tensors, their views, and DLPack.
#include <random>

#include "core/test_packs.hpp"
#include "oprack/cpp/dlpack_structs.hpp"
#include "oprack/sdk/layout.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

namespace oprack::test {
namespace {

Tensor counting(const Shape& shape) {
  Tensor tensor(runtime().device(), OPRACK_F32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = static_cast<float>(i);
  return tensor;
}

void check_values(const Tensor& tensor, const Shape& shape, const std::vector<Number>& values) {
  CHECK(std::ranges::equal(tensor.shape(), shape));
  check_close(read(tensor), values);
}

TEST_CASE("views show the right elements and copy nothing") {
  const Tensor x = counting({2, 3});
  check_values(x.permute({-1, 0}), {3, 2}, {0, 3, 1, 4, 2, 5});
  check_values(x.slice(1, 1, INT64_MAX), {2, 2}, {1, 2, 4, 5});
  check_values(x.slice(-1, INT64_MAX, INT64_MIN, -2), {2, 2}, {2, 0, 5, 3});
  check_values(x.slice(0, -1, 5, INT64_MAX), {1, 3}, {3, 4, 5});
  check_values(x.slice(1, 2, 1), {2, 0}, {});
  check_values(x.reshape({3, 1, -1}), {3, 1, 2}, {0, 1, 2, 3, 4, 5});
  check_values(x.slice(1, 0, 1).broadcast({2, 2, 2}), {2, 2, 2}, {0, 0, 3, 3, 0, 0, 3, 3});
  check_values(counting({4, 3}).slice(1, 0, 2).reshape({2, 2, 2}), {2, 2, 2},
               {0, 1, 3, 4, 6, 7, 9, 10});
  check_values(counting({}).reshape({1, 1}), {1, 1}, {0});
  CHECK(x.permute({1, 0}).data() == x.data());
}

TEST_CASE("a view that cannot be is an error") {
  const Tensor x = counting({2, 3});
  const auto refuses = [](const auto& action, std::string_view phrase) {
    check_fails(action, OPRACK_INVALID_ARGUMENT, {phrase});
  };
  refuses([&] { x.permute({0, 0}); }, "axis 0 twice");
  refuses([&] { x.permute({0}); }, "takes 2 axes");
  refuses([&] { x.slice(2, 0, 1); }, "no axis 2");
  refuses([&] { x.slice(0, 0, 1, 0); }, "step");
  refuses([&] { x.reshape({4, -1}); }, "numbers of elements differ");
  refuses([&] { x.reshape({-1, -1}); }, "only one");
  refuses([&] { x.permute({1, 0}).reshape({6}); }, "need a copy");
  refuses([&] { x.broadcast({2, 4}); }, "2x3 to 2x4");
  refuses([&] { x.broadcast({3}); }, "2x3 to 3");
}

TEST_CASE("sizes are checked before anything is allocated") {
  const Device cpu = runtime().device();
  constexpr int64_t huge = int64_t{1} << 32;
  check_fails(
      [&] {
        Tensor(cpu, OPRACK_F32, {huge, huge});
      },
      OPRACK_INVALID_ARGUMENT, {"too large"});
  check_fails(
      [&] {
        Tensor(cpu, OPRACK_F32, {huge, 1 << 16});
      },
      OPRACK_OUT_OF_MEMORY, {"cannot allocate", "cpu"});
  check_fails([&] { Tensor(cpu, OPRACK_F32, {2}, {INT64_MIN}); }, OPRACK_INVALID_ARGUMENT,
              {"stride"});
  check_fails([&] { Tensor(cpu, OPRACK_F32, {-1}); }, OPRACK_INVALID_ARGUMENT, {"negative"});
  check_fails([&] { Tensor(cpu, OPRACK_F32, Shape(17, 1)); }, OPRACK_INVALID_ARGUMENT,
              {"16", "17"});
  check_fails([&] { Tensor(cpu, Dtype{}, {1}); }, OPRACK_INVALID_DTYPE, {"whole bytes"});
  alignas(8) char bytes[16];
  check_fails([&] { Tensor::wrap(cpu, bytes + 1, OPRACK_F32, {1}); }, OPRACK_INVALID_ARGUMENT,
              {"aligned to 4"});
  CHECK(Tensor(cpu, OPRACK_C128, Shape(16, 1)).size() == 1);
}

TEST_CASE("an output is refused exactly when it shares an element with an input") {
  const Runtime owner = probe_runtime();
  const Tensor whole = floats(owner, std::vector<float>(64)).reshape({8, 8});
  std::mt19937 bits(1);
  const auto any_view = [&] {
    Tensor view = bits() % 2 ? whole : whole.permute({1, 0});
    for (int axis = 0; axis < 2; ++axis) {
      const auto step = static_cast<int64_t>(1 + bits() % 3);
      view = view.slice(axis, static_cast<int64_t>(bits() % 5), 8, step).slice(axis, 0, 2);
      if (bits() % 2) view = view.slice(axis, INT64_MAX, INT64_MIN, -1);
    }
    return view;
  };
  const auto addresses = [](const Tensor& view) {
    std::vector<const float*> all(view.size());
    for (int64_t i = 0; i < view.size(); ++i)
      all[i] = view.data<float>() + sdk::offset_of(view.layout(), i);
    return all;
  };
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    const Tensor in = any_view();
    const Tensor out = any_view();
    const auto read_from = addresses(in);
    const auto written = addresses(out);
    const auto call = [&] {
      owner.call("probe.scale", {in}, {}, {.out = {out}, .kernel = "quick"});
    };
    if (read_from != written && std::ranges::find_first_of(read_from, written) != read_from.end()) {
      check_fails(call, OPRACK_INVALID_ARGUMENT, {"probe.scale: out overlaps x"});
      ++refused;
    } else {
      CHECK_NOTHROW(call());
    }
  }
  CHECK(refused > 100);
  CHECK(refused < 1900);
}

struct Producer {
  float values[6] = {0, 1, 2, 3, 4, 5};
  int64_t shape[2] = {2, 2};
  int64_t strides[2] = {-3, 1};
  int deleted = 0;
  dlpack::ManagedTensorVersioned managed{
      1, 1, this, count_deletion, 0, {values, dlpack::cpu, 0, 2, OPRACK_F32, shape, nullptr, 0}};

  static void count_deletion(DLManagedTensorVersioned* self) {
    ++static_cast<Producer*>(dlpack::view(self)->manager_ctx)->deleted;
  }
};

TEST_CASE("DLPack in: null strides, a byte offset and negative strides") {
  Producer producer;
  producer.managed.dl_tensor.byte_offset = 2 * sizeof(float);
  check_values(runtime().from_dlpack(producer.managed.handle()), {2, 2}, {2, 3, 4, 5});
  CHECK(producer.deleted == 1);

  producer.managed.dl_tensor.byte_offset = 4 * sizeof(float);
  producer.managed.dl_tensor.strides = producer.strides;
  const Tensor view = runtime().from_dlpack(producer.managed.handle()).permute({1, 0});
  check_values(view, {2, 2}, {4, 1, 5, 2});
  CHECK(producer.deleted == 1);
}

TEST_CASE("DLPack in: a negative stride that was divided as an unsigned number, as by CuPy") {
  Producer producer;
  producer.strides[0] = static_cast<int64_t>(static_cast<uint64_t>(-12) / sizeof(float));
  producer.managed.dl_tensor.strides = producer.strides;
  producer.managed.dl_tensor.byte_offset = 4 * sizeof(float);
  check_values(runtime().from_dlpack(producer.managed.handle()), {2, 2}, {4, 5, 1, 2});

  producer.strides[0] = int64_t{1} << 62;  // its size in bytes would wrap round to 0
  check_fails([&] { runtime().from_dlpack(producer.managed.handle()); }, OPRACK_INVALID_ARGUMENT,
              {"too far"});
}

#if __has_include(<dlpack/dlpack.h>)
TEST_CASE("DLPack: our declarations agree with a host's own dlpack.h") {
  static_assert(sizeof(dlpack::ManagedTensor) == sizeof(DLManagedTensor));
  static_assert(dlpack::cpu == kDLCPU && dlpack::extension == kDLExtDev);
  const Tensor x = counting({2, 3}).permute({1, 0});
  DLManagedTensor* managed = nullptr;
  check(oprack_tensor_to_dlpack_legacy(x.handle(), &managed));
  const DLTensor& theirs = managed->dl_tensor;
  CHECK(theirs.data == x.data());
  CHECK(theirs.device.device_type == kDLCPU);
  CHECK(theirs.dtype.code == kDLFloat);
  CHECK(Shape(theirs.shape, theirs.shape + theirs.ndim) == Shape{3, 2});
  CHECK(theirs.strides == dlpack::view(managed)->dl_tensor.strides);
  managed->deleter(managed);
}
#else
TEST_CASE("DLPack: our declarations agree with a host's own dlpack.h" * doctest::skip()) {}
#endif

TEST_CASE("DLPack in: what is refused stays the producer's") {
  Producer producer;
  producer.managed.major = 2;
  check_fails([&] { runtime().from_dlpack(producer.managed.handle()); }, OPRACK_UNSUPPORTED,
              {"DLPack 2.1"});
  producer.managed.major = 1;
  producer.managed.dl_tensor.device_type = 8;
  check_fails([&] { runtime().from_dlpack(producer.managed.handle()); }, OPRACK_NOT_FOUND,
              {"device type 8"});
  CHECK(producer.deleted == 0);
}

TEST_CASE("a read-only tensor is never written, and stays so through DLPack") {
  Producer producer;
  producer.managed.flags = dlpack::read_only;
  const Runtime owner = probe_runtime();
  const Tensor x = owner.from_dlpack(owner.from_dlpack(producer.managed.handle()).to_dlpack());
  check_fails([&] { owner.call("probe.scale", {x}, {}, {.out = {x}}); }, OPRACK_INVALID_ARGUMENT,
              {"out is read-only"});
  check_fails([&] { x.copy_from(counting({2, 2})); }, OPRACK_INVALID_ARGUMENT, {"read-only"});
  DLManagedTensor* legacy = nullptr;
  CHECK(oprack_tensor_to_dlpack_legacy(x.handle(), &legacy) == OPRACK_INVALID_ARGUMENT);
}

TEST_CASE("DLPack out: the consumer may outlive the tensor and the runtime") {
  DLManagedTensor* legacy = nullptr;
  {
    const Runtime owner = probe_runtime();
    check(oprack_tensor_to_dlpack_legacy(
        floats(owner, {1, 2, 3}).slice(0, 2, INT64_MIN, -2).handle(), &legacy));
  }
  CHECK(dlpack::view(legacy)->dl_tensor.device_type == 1);
  CHECK(dlpack::view(legacy)->dl_tensor.strides[0] == -2);
  check_values(Tensor::make(oprack_tensor_from_dlpack_legacy, runtime().handle(), legacy), {2},
               {3, 1});
}

}  // namespace
}  // namespace oprack::test
