// Builds the tables of Bluestein's algorithm, and runs long lines as copies and cuFFT transforms.
#include "cuda/fft/chirp.hpp"

#include "common/roots.hpp"
#include "cuda/copy.hpp"
#include "cuda/fft/fixups.hpp"

namespace oprack::signal::cuda {
namespace {

// Transforms one line in place, and waits. A private stream keeps this out of any capture.
void transform_table(const sdk::Host& host, oprack_dtype dtype, int64_t length, void* table) {
  const sdk::Layout line = sdk::packed_layout(dtype, {&length, 1});
  const auto fft = plan_cufft(host, {Transform::fft, {{0, length}}, line, line});
  const auto workspace = host.allocate(std::max<uint64_t>(fft->workspace_bytes(), 1));
  cudaStream_t stream = nullptr;
  sdk::cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, cudaStreamDestroy);
  fft->run(table, table, static_cast<char*>(workspace.get()), stream);
  sdk::cuda::check(cudaStreamSynchronize(stream), "transforming a chirp");
}

template <class T>
ChirpTables make_tables(const sdk::Host& host, const Pass& pass, int64_t padded) {
  const auto chirp = chirp_of<T>(pass.axes[0].length, is_inverse(pass.kind));
  const auto filter = chirp_filter(chirp, padded);
  ChirpTables tables{host.allocate(chirp.size() * sizeof(chirp[0]), chirp.data()),
                     host.allocate(filter.size() * sizeof(filter[0]), filter.data())};
  transform_table(host, pass.to.dtype, padded, tables.response.get());
  return tables;
}

class LongChirp : public Step {
 public:
  LongChirp(const sdk::Request& request, const Pass& pass, int64_t padded, ChirpTables tables)
      : tables_(std::move(tables)) {
    const int last = pass.to.rank - 1;
    sdk::Layout lines = pass.to;
    lines.shape[last] = padded;
    sdk::pack_strides(lines);
    sdk::Layout heads = lines;  // the lines without their padding
    heads.shape[last] = pass.axes[0].length;
    const auto multiply_by_table = [&](const sdk::Layout& to) {
      Copy copy{.from = to, .to = to, .multiplies = true};
      std::fill_n(copy.from.strides, last, 0);
      return plan_copy(request, copy);
    };

    const double headroom = headroom_for(pass.axes[0].length);
    probe_ = plan_probe(pass.from, 1);
    copy_in_ = plan_flagged_copy({pass.from, lines, headroom}, {1, 1});
    by_chirp_ = multiply_by_table(heads);
    forward_ = plan_cufft(request.host(), {Transform::fft, {{last, padded}}, lines, lines});
    by_response_ = multiply_by_table(lines);
    backward_ = plan_cufft(request.host(), {Transform::ifft, {{last, padded}}, lines, lines});
    copy_out_ = plan_flagged_copy({heads, pass.to, pass.scale / headroom}, {1, pass.scale});
    lines_ = memory_.add(lines);
    flags_ = memory_.add(sdk::element_count(lines, 1));
    inner_ = memory_.add(static_cast<int64_t>(forward_->workspace_bytes()));
  }

  uint64_t workspace_bytes() const override { return memory_.bytes(); }
  uint64_t held_bytes() const override { return forward_->held_bytes() + backward_->held_bytes(); }

  void run(const void* from, void* to, char* workspace, void* stream) const override {
    char* lines = workspace + lines_;
    char* flags = workspace + flags_;
    probe_->run(from, flags, nullptr, stream);
    copy_in_->run(from, lines, flags, stream);
    by_chirp_->run(tables_.chirp.get(), lines, nullptr, stream);
    forward_->run(lines, lines, workspace + inner_, stream);
    by_response_->run(tables_.response.get(), lines, nullptr, stream);
    backward_->run(lines, lines, workspace + inner_, stream);
    by_chirp_->run(tables_.chirp.get(), lines, nullptr, stream);
    copy_out_->run(lines, to, flags, stream);
  }

 private:
  ChirpTables tables_;
  std::unique_ptr<Step> probe_, copy_in_, by_chirp_, forward_, by_response_, backward_, copy_out_;
  sdk::WorkspaceLayout memory_;
  int64_t lines_, flags_, inner_;
};

}  // namespace

std::unique_ptr<Step> plan_chirp(const sdk::Request& request, const Pass& pass) {
  const sdk::Host host = request.host();
  const int64_t least = 2 * pass.axes[0].length - 1;
  const bool is_fused = least <= longest_fused_chirp(pass.part_dtype());
  const int64_t padded =
      is_fused ? static_cast<int64_t>(std::bit_ceil<uint64_t>(least)) : quick_length(least);
  // Two tables, and at least one line in the workspace.
  const int64_t extra_bytes = (least / 2 + 2 * padded) * sdk::size_of(pass.to.dtype);
  check_fits(host, bytes_of(pass.to) + static_cast<double>(extra_bytes));
  ChirpTables tables = pass.part_dtype() == OPRACK_F64 ? make_tables<double>(host, pass, padded)
                                                       : make_tables<float>(host, pass, padded);
  if (is_fused) return plan_fused_chirp(host, pass, padded, tables);
  return std::make_unique<LongChirp>(request, pass, padded, std::move(tables));
}

}  // namespace oprack::signal::cuda
