// The core is built for any x86-64, so wider stores are chosen at run time. With narrow stores,
// the copy takes a quarter of a cheap function's time.
#include "device/cpu/pointwise/stream.hpp"

#include <cstring>

#include "device/cpu/pointwise/copy.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace oprack::core {

int vector_bytes_of(const oprack_device_info& cpu) {
  const auto has = [&](const char* name) {
    return cpu.features && std::strstr(cpu.features, name);
  };
  if (has("avx512f")) return 64;
  return has("avx2") ? 32 : 16;
}

#if defined(__x86_64__)
namespace {

void line_by_sse2(char* to, const char* from) {
#pragma GCC unroll 4
  for (int at = 0; at < cache_line; at += 16) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
}

[[gnu::target("avx2")]] void line_by_avx2(char* to, const char* from) {
#pragma GCC unroll 2
  for (int at = 0; at < cache_line; at += 32) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at)));
  }
}

[[gnu::target("avx512f")]] void line_by_avx512(char* to, const char* from) {
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), _mm512_loadu_si512(from));
}

template <auto stream_line>
[[gnu::always_inline]] inline void stream_out(char* to, const char* from, int64_t bytes) {
  int64_t done = std::min(bytes, bytes_before_line(to));
  if (done > 0) std::memcpy(to, from, done);
  for (; done + cache_line <= bytes; done += cache_line) stream_line(to + done, from + done);
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

[[gnu::flatten]] void by_sse2(char* to, const char* from, int64_t bytes) {
  stream_out<line_by_sse2>(to, from, bytes);
}
[[gnu::flatten, gnu::target("avx2")]] void by_avx2(char* to, const char* from, int64_t bytes) {
  stream_out<line_by_avx2>(to, from, bytes);
}
[[gnu::flatten, gnu::target("avx512f")]] void by_avx512(char* to, const char* from, int64_t bytes) {
  stream_out<line_by_avx512>(to, from, bytes);
}

}  // namespace

StreamOut stream_out_for(const oprack_device_info& cpu) {
  const int bytes = vector_bytes_of(cpu);
  if (bytes == 64) return by_avx512;
  return bytes == 32 ? by_avx2 : by_sse2;
}

void end_streaming() { _mm_sfence(); }

#else

StreamOut stream_out_for(const oprack_device_info& /*cpu*/) { return nullptr; }

void end_streaming() {}

#endif

}  // namespace oprack::core
