// The two kinds of step that the pack's operators are made of. Each device's library defines them.
#pragma once

#include <memory>

#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/loop.hpp"
#include "ops/arguments.hpp"

namespace oprack::signal {

// Sets to[i] to scale from[i + start], or to 0 where that lies outside `from`. The ranks are equal.
// The dtypes are equal too, unless one is a dtype that the other computes in.
struct Copy {
  sdk::Layout from;
  sdk::Layout to;
  double scale = 1;
  sdk::Loop::PerAxis start{};
  bool wraps = false;       // an index past the end of `from` continues at 0
  bool multiplies = false;  // to[i] is multiplied by from[i] instead; for c64 and c128
};

// A scaled transform. Along its axes `from` may be short of the length, and is padded with zeros.
// It may run in place.
struct Pass {
  Transform kind;
  std::vector<TransformAxis> axes;
  sdk::Layout from;
  sdk::Layout to;
  double scale = 1;

  bool is_real() const { return kind == Transform::rfft || kind == Transform::irfft; }
  // Of the arithmetic.
  oprack_dtype part_dtype() const { return sdk::compute_dtype(sdk::real_dtype(to.dtype)); }
};

class Step {
 public:
  virtual ~Step() = default;
  virtual uint64_t workspace_bytes() const { return 0; }
  virtual void run(const void* from, void* to, char* workspace, void* stream) const = 0;
};

std::unique_ptr<Step> plan_copy(const sdk::Request& request, const Copy& copy);
std::unique_ptr<Step> plan_pass(const sdk::Request& request, const Pass& pass);

struct DeviceTraits {
  size_t axes_per_pass;
  // Past this many real products for each part of a result, convolution is faster by FFT.
  int64_t direct_products;
};
extern const DeviceTraits device_traits;

inline double bytes_of(const sdk::Layout& layout) {
  return static_cast<double>(sdk::element_count(layout) * sdk::size_of(layout.dtype));
}

// Planning fills tables that grow with a call, so one that cannot run must fail before it does.
// That also keeps the sizes of its arrays far from overflow.
inline void check_fits(const sdk::Host& host, double bytes) {
  const uint64_t memory = host.device().memory_bytes;
  const double limit = memory > 0 ? static_cast<double>(memory) : 0x1p56;
  if (bytes <= limit) return;
  sdk::fail(OPRACK_OUT_OF_MEMORY, "it needs at least ", bytes, " bytes, but the device has ",
            limit);
}

// Places arrays in a workspace, one after another.
class WorkspaceLayout {
 public:
  static constexpr uint32_t alignment = 256;

  // Returns the offset.
  uint64_t add(uint64_t size) {
    const uint64_t offset = bytes_;
    bytes_ += sdk::round_up(static_cast<int64_t>(size), alignment);
    return offset;
  }
  uint64_t add(const sdk::Layout& packed) {
    return add(sdk::element_count(packed) * sdk::size_of(packed.dtype));
  }
  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_ = 0;
};

// The least power of two, or 3 or 5 times one, that is even and at least `least`.
constexpr int64_t quick_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t length : {2, 6, 10}) {
    while (length < least) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

}  // namespace oprack::signal
