// The primitives of vec<T> on one SIMD register, through Highway's static dispatch.
#pragma once

#ifndef HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLE_PCLMUL_AES
#endif
#ifdef __aarch64__
// An SVE vector has no size, so it cannot be a member.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
// Turns off run-time dispatch, under which Highway 1.0.3 inlines only into "+crypto" functions.
#ifndef TOOLCHAIN_MISS_SYS_AUXV_H
#define TOOLCHAIN_MISS_SYS_AUXV_H
#endif
#endif

#include <hwy/highway.h>

#include "oprack/sdk/element.hpp"

static_assert(HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128,
              "include oprack/sdk/vec.hpp before Highway, or define HWY_DISABLE_PCLMUL_AES");

#define OPRACK_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

namespace oprack::sdk::detail {

namespace simd = hwy::HWY_NAMESPACE;

template <class T>
struct Backend {
  using Tag = simd::ScalableTag<T>;
  using Raw = simd::Vec<Tag>;
  using Mask = simd::Mask<Tag>;
  static constexpr int lanes = sizeof(Raw) / sizeof(T);

  /// The tag for the same number of lanes of another type.
  template <class Lane>
  using As = simd::Rebind<Lane, Tag>;

  OPRACK_INLINE static Raw broadcast(T x) { return simd::Set(Tag(), x); }
  OPRACK_INLINE static Raw add(Raw a, Raw b) { return a + b; }
  OPRACK_INLINE static Raw subtract(Raw a, Raw b) { return a - b; }
  OPRACK_INLINE static Raw multiply(Raw a, Raw b) {
    if constexpr (sizeof(T) == 1) {
      // Highway 1.0.3 multiplies no bytes. The low byte of a 16-bit product is the bytes' product.
      const simd::Repartition<u16, Tag> pairs;
      const auto x = simd::BitCast(pairs, a);
      const auto y = simd::BitCast(pairs, b);
      const auto low = simd::Set(pairs, 0x00ff);
      return from_bits(((x * y) & low) | (simd::ShiftRight<8>(x) * simd::AndNot(low, y)));
    } else {
      return a * b;
    }
  }
  OPRACK_INLINE static Raw negate(Raw x) {
    if constexpr (is_float<T>) {
      return simd::Neg(x);
    } else {
      return simd::Zero(Tag()) - x;
    }
  }
  OPRACK_INLINE static Raw abs(Raw x) { return simd::Abs(x); }

  OPRACK_INLINE static Raw fma(Raw a, Raw b, Raw c) { return simd::MulAdd(a, b, c); }
  OPRACK_INLINE static Raw sqrt(Raw x) { return simd::Sqrt(x); }
  OPRACK_INLINE static Raw floor(Raw x) { return simd::Floor(x); }
  OPRACK_INLINE static Raw ceil(Raw x) { return simd::Ceil(x); }
  OPRACK_INLINE static Raw round(Raw x) { return simd::Round(x); }
  OPRACK_INLINE static Raw trunc(Raw x) { return simd::Trunc(x); }
  OPRACK_INLINE static Raw copysign(Raw magnitude, Raw sign) {
    return simd::CopySign(magnitude, sign);
  }

  // These keep a NaN in x. x86's minimum and maximum return their second operand for a NaN.
  OPRACK_INLINE static Raw at_most(Raw x, Raw limit) {
    return HWY_ARCH_X86 || is_integer<T> ? simd::Min(limit, x) : select(x > limit, limit, x);
  }
  OPRACK_INLINE static Raw at_least(Raw x, Raw limit) {
    return HWY_ARCH_X86 || is_integer<T> ? simd::Max(limit, x) : select(x < limit, limit, x);
  }

  template <int bits>
  OPRACK_INLINE static Raw shift_left(Raw x) {
    return simd::ShiftLeft<bits>(x);
  }
  template <int bits>
  OPRACK_INLINE static Raw shift_right(Raw x) {
    return simd::ShiftRight<bits>(x);
  }
  template <class From>
  OPRACK_INLINE static Raw from_bits(From x) {
    return simd::BitCast(Tag(), x);
  }

  template <class From>
  OPRACK_INLINE static Mask rebind(From m) {
    return simd::RebindMask(Tag(), m);
  }
  OPRACK_INLINE static Mask both(Mask a, Mask b) { return simd::And(a, b); }
  OPRACK_INLINE static Mask either(Mask a, Mask b) { return simd::Or(a, b); }
  OPRACK_INLINE static Mask differ(Mask a, Mask b) { return simd::Xor(a, b); }
  OPRACK_INLINE static Mask invert(Mask m) { return simd::Not(m); }
  OPRACK_INLINE static bool any(Mask m) { return !simd::AllFalse(Tag(), m); }
  OPRACK_INLINE static bool all(Mask m) { return simd::AllTrue(Tag(), m); }
  OPRACK_INLINE static Raw select(Mask m, Raw yes, Raw no) { return simd::IfThenElse(m, yes, no); }

  template <class Stored>
  OPRACK_INLINE static Raw load(const Stored* from) {
    return widen_lanes<Stored>(simd::LoadU(As<Bits<Stored>>(), bits_at(from)));
  }
  template <class Stored>
  OPRACK_INLINE static void store(Stored* to, Raw x) {
    simd::StoreU(narrow_lanes<Stored>(x), As<Bits<Stored>>(), bits_at(to));
  }
  template <class Stored>
  OPRACK_INLINE static void load_pairs(const complex<Stored>* from, Raw& re, Raw& im) {
    simd::Vec<As<Bits<Stored>>> even, odd;
    simd::LoadInterleaved2(As<Bits<Stored>>(), bits_at(&from->re), even, odd);
    re = widen_lanes<Stored>(even);
    im = widen_lanes<Stored>(odd);
  }
  template <class Stored>
  OPRACK_INLINE static void store_pairs(complex<Stored>* to, Raw re, Raw im) {
    simd::StoreInterleaved2(narrow_lanes<Stored>(re), narrow_lanes<Stored>(im), As<Bits<Stored>>(),
                            bits_at(&to->re));
  }
  OPRACK_INLINE static void store_mask(u8* to, Mask m) {
#if OPRACK_AVX512
    const As<u8> bytes;
    simd::Mask<As<u8>> narrow;
    narrow.raw = m.raw;
    simd::StoreU(simd::IfThenElseZero(narrow, simd::Set(bytes, 1)), bytes, to);
#else
    const As<unsigned_t<T>> wide;
    const auto ones = simd::IfThenElseZero(simd::RebindMask(wide, m), simd::Set(wide, 1));
    if constexpr (sizeof(T) == 1) {
      simd::StoreU(ones, wide, to);
    } else {
      simd::StoreU(simd::TruncateTo(As<u8>(), ones), As<u8>(), to);
    }
#endif
  }

 private:
  /// The lane type that moves a `Stored` to and from memory.
  template <class Stored>
  using Bits = conditional_t<is_half<Stored>, u16, Stored>;

  template <class Stored>
  OPRACK_INLINE static const Bits<Stored>* bits_at(const Stored* at) {
    return reinterpret_cast<const Bits<Stored>*>(at);
  }
  template <class Stored>
  OPRACK_INLINE static Bits<Stored>* bits_at(Stored* at) {
    return reinterpret_cast<Bits<Stored>*>(at);
  }

  template <class Stored, class Narrow>
  OPRACK_INLINE static Raw widen_lanes(Narrow x) {
    if constexpr (is_same<Stored, f16>) {
      return simd::PromoteTo(Tag(), simd::BitCast(As<hwy::float16_t>(), x));
    } else if constexpr (is_same<Stored, bf16>) {
      return from_bits(simd::ShiftLeft<16>(simd::PromoteTo(As<u32>(), x)));
    } else {
      return x;
    }
  }

  template <class Stored>
  OPRACK_INLINE static auto narrow_lanes(Raw x) {
    if constexpr (is_same<Stored, f16>) {
      return simd::BitCast(As<u16>(), simd::DemoteTo(As<hwy::float16_t>(), x));
    } else if constexpr (is_same<Stored, bf16>) {
      // Highway's own conversion truncates.
      const As<u32> words;
      const auto bits = simd::BitCast(words, x);
      const auto odd = simd::ShiftRight<16>(bits) & simd::Set(words, 1);
      const auto rounded =
          simd::IfThenElse(simd::RebindMask(words, x == x), bits + odd + simd::Set(words, 0x7fff),
                           bits | simd::Set(words, 0x00400000));
      return simd::TruncateTo(As<u16>(), simd::ShiftRight<16>(rounded));
    } else {
      return x;
    }
  }
};

}  // namespace oprack::sdk::detail
