// Fortran BLAS routines over oprack's public API, for the reference test programs to call.
//
// At exit it prints how many calls each routine passed to oprack. If PLANT_ERROR is set, it spoils
// every result that has more rows than the programs' stock sizes reach.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "oprack/oprack.hpp"
#include "oprack/sdk/layout.hpp"

// The test program defines this error handler, which records the error and returns.
extern "C" void xerbla_(const char* routine, const int* argument, size_t routine_length);

namespace oprack {
namespace {

using Int = const int*;
using Letter = const char*;

struct Shared {
  Runtime runtime;
  std::map<std::string, int> calls;

  ~Shared() {
    for (const auto& [name, count] : calls) std::printf("oprack ran %s %d\n", name.c_str(), count);
  }
};

Shared& shared() {
  static Shared state;
  return state;
}

std::string upper(Letter letter) { return {static_cast<char>(std::toupper(*letter))}; }
bool is_among(Letter letter, std::string_view allowed) {
  return allowed.find(upper(letter)) != std::string_view::npos;
}
bool holds(Int leading_dimension, int rows) { return *leading_dimension >= std::max(rows, 1); }

class Routine {
 public:
  Routine(const char* name, Dtype dtype) : name_(name), dtype_(dtype) {
    for (char& letter : name_) letter = upper(&letter)[0];
  }

  void gemm(Letter trans_a, Letter trans_b, Int m, Int n, Int k, void* alpha, void* a, Int lda,
            void* b, Int ldb, void* beta, void* c, Int ldc) const {
    const auto [a_rows, a_columns] = stored_shape(trans_a, *m, *k);
    const auto [b_rows, b_columns] = stored_shape(trans_b, *k, *n);
    if (!accepts({{1, is_among(trans_a, "NTC")},
                  {2, is_among(trans_b, "NTC")},
                  {3, *m >= 0},
                  {4, *n >= 0},
                  {5, *k >= 0},
                  {8, holds(lda, a_rows)},
                  {10, holds(ldb, b_rows)},
                  {13, holds(ldc, *m)}})) {
      return;
    }
    run("blas.gemm",
        {matrix(a, a_rows, a_columns, lda), matrix(b, b_rows, b_columns, ldb),
         matrix(c, *m, *n, ldc)},
        {{"alpha", number(alpha)},
         {"beta", number(beta)},
         {"trans_a", upper(trans_a)},
         {"trans_b", upper(trans_b)}});
  }

  // trmm or trsm.
  void triangular(const char* op, Letter side, Letter uplo, Letter trans, Letter diag, Int m, Int n,
                  void* alpha, void* a, Int lda, void* b, Int ldb) const {
    const int order = is_among(side, "L") ? *m : *n;
    if (!accepts({{1, is_among(side, "LR")},
                  {2, is_among(uplo, "LU")},
                  {3, is_among(trans, "NTC")},
                  {4, is_among(diag, "NU")},
                  {5, *m >= 0},
                  {6, *n >= 0},
                  {9, holds(lda, order)},
                  {11, holds(ldb, *m)}})) {
      return;
    }
    run(op, {matrix(a, order, order, lda), matrix(b, *m, *n, ldb)},
        {{"alpha", number(alpha)},
         {"side", upper(side)},
         {"uplo", upper(uplo)},
         {"trans", upper(trans)},
         {"diag", upper(diag)}});
  }

  void gemv(Letter trans, Int m, Int n, void* alpha, void* a, Int lda, void* x, Int incx,
            void* beta, void* y, Int incy) const {
    if (!accepts({{1, is_among(trans, "NTC")},
                  {2, *m >= 0},
                  {3, *n >= 0},
                  {6, holds(lda, *m)},
                  {8, *incx != 0},
                  {11, *incy != 0}})) {
      return;
    }
    const auto [y_length, x_length] = stored_shape(trans, *m, *n);
    // For an empty matrix BLAS leaves y as it is, where oprack would give beta y.
    run("blas.gemv", {matrix(a, *m, *n, lda), vector(x, x_length, incx), vector(y, y_length, incy)},
        {{"alpha", number(alpha)},
         {"beta", x_length > 0 ? number(beta) : 1},
         {"trans", upper(trans)}});
  }

  void trmv(Letter uplo, Letter trans, Letter diag, Int n, void* a, Int lda, void* x,
            Int incx) const {
    if (!accepts({{1, is_among(uplo, "LU")},
                  {2, is_among(trans, "NTC")},
                  {3, is_among(diag, "NU")},
                  {4, *n >= 0},
                  {6, holds(lda, *n)},
                  {8, *incx != 0}})) {
      return;
    }
    run("blas.trmv", {matrix(a, *n, *n, lda), vector(x, *n, incx)},
        {{"uplo", upper(uplo)}, {"trans", upper(trans)}, {"diag", upper(diag)}});
  }

  void ger(Int m, Int n, void* alpha, void* x, Int incx, void* y, Int incy, void* a,
           Int lda) const {
    if (!accepts(
            {{1, *m >= 0}, {2, *n >= 0}, {5, *incx != 0}, {7, *incy != 0}, {9, holds(lda, *m)}})) {
      return;
    }
    run("blas.ger", {vector(x, *m, incx), vector(y, *n, incy), matrix(a, *m, *n, lda)},
        {{"alpha", number(alpha)}, {"conj", name_.back() == 'C' ? "true" : "false"}});
  }

  // her for a complex dtype.
  void syr(Letter uplo, Int n, void* alpha, void* x, Int incx, void* a, Int lda) const {
    if (!accepts({{1, is_among(uplo, "LU")}, {2, *n >= 0}, {5, *incx != 0}, {7, holds(lda, *n)}}))
      return;
    run("blas.syr", {vector(x, *n, incx), matrix(a, *n, *n, lda)},
        {{"alpha", part(alpha, 0)}, {"uplo", upper(uplo)}, {"conj", "true"}});
  }

  // her2 for a complex dtype.
  void syr2(Letter uplo, Int n, void* alpha, void* x, Int incx, void* y, Int incy, void* a,
            Int lda) const {
    if (!accepts({{1, is_among(uplo, "LU")},
                  {2, *n >= 0},
                  {5, *incx != 0},
                  {7, *incy != 0},
                  {9, holds(lda, *n)}})) {
      return;
    }
    run("blas.syr2", {vector(x, *n, incx), vector(y, *n, incy), matrix(a, *n, *n, lda)},
        {{"alpha", number(alpha)}, {"uplo", upper(uplo)}, {"conj", "true"}});
  }

 private:
  static std::pair<int, int> stored_shape(Letter trans, int rows, int columns) {
    return is_among(trans, "N") ? std::pair(rows, columns) : std::pair(columns, rows);
  }

  // Takes the position of each argument and whether it is valid, and reports the first that is not.
  bool accepts(std::initializer_list<std::pair<int, bool>> arguments) const {
    for (const auto& [position, is_valid] : arguments) {
      if (is_valid) continue;
      constexpr size_t name_length = 6;
      xerbla_((name_ + "  ").c_str(), &position, name_length);
      return false;
    }
    return true;
  }

  bool is_single() const { return sdk::real_dtype(dtype_) == OPRACK_F32; }
  double part(const void* value, int index) const {
    return is_single() ? static_cast<const float*>(value)[index]
                       : static_cast<const double*>(value)[index];
  }
  std::complex<double> number(const void* value) const {
    return {part(value, 0), sdk::is_complex_dtype(dtype_) ? part(value, 1) : 0};
  }

  Tensor matrix(void* data, int rows, int columns, Int leading_dimension) const {
    return Tensor::wrap(shared().runtime.device(), data, dtype_, {rows, columns},
                        {1, *leading_dimension});
  }
  // With a negative increment, BLAS points to the last element.
  Tensor vector(void* data, int length, Int increment) const {
    const int64_t first = *increment < 0 ? (1 - std::max(length, 1)) * *increment : 0;
    return Tensor::wrap(shared().runtime.device(),
                        static_cast<char*>(data) + first * sdk::size_of(dtype_), dtype_, {length},
                        {*increment});
  }

  // Each routine overwrites its last operand.
  void run(const char* op, Tensors operands, Attributes attributes) const {
    const Tensor& result = operands.back();
    shared().runtime.call(op, operands, attributes, {.out = {result}});
    ++shared().calls[name_];
    constexpr int largest_stock_size = 9;
    if (result.size() == 0 || result.shape()[0] <= largest_stock_size ||
        !std::getenv("PLANT_ERROR"))
      return;
    // Spoil the last element, because the level 3 programs apply their threshold only to the last
    // column.
    const int64_t last = sdk::offset_of(result.layout(), result.size() - 1);
    const int64_t at = sdk::is_complex_dtype(dtype_) ? 2 * last : last;
    if (is_single()) {
      result.data<float>()[at] += 0x1p-12F;
    } else {
      result.data<double>()[at] += 0x1p-41;
    }
  }

  std::string name_;
  Dtype dtype_;
};

}  // namespace

// Fortran passes the lengths of the character arguments after the last argument. They are not read.
#define OPRACK_EXPORT_GER(name, dtype)                                                     \
  extern "C" void name##_(Int m, Int n, void* alpha, void* x, Int incx, void* y, Int incy, \
                          void* a, Int lda) {                                              \
    Routine(#name, dtype).ger(m, n, alpha, x, incx, y, incy, a, lda);                      \
  }

#define OPRACK_EXPORT_TRIANGULAR(prefix, op, dtype)                                                \
  extern "C" void prefix##op##_(Letter side, Letter uplo, Letter trans, Letter diag, Int m, Int n, \
                                void* alpha, void* a, Int lda, void* b, Int ldb) {                 \
    Routine(#prefix #op, dtype)                                                                    \
        .triangular("blas." #op, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb);            \
  }

#define OPRACK_EXPORT_FAMILY(prefix, rank_1, dtype)                                               \
  extern "C" void prefix##gemm_(Letter trans_a, Letter trans_b, Int m, Int n, Int k, void* alpha, \
                                void* a, Int lda, void* b, Int ldb, void* beta, void* c,          \
                                Int ldc) {                                                        \
    Routine(#prefix "gemm", dtype)                                                                \
        .gemm(trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                    \
  }                                                                                               \
  extern "C" void prefix##gemv_(Letter trans, Int m, Int n, void* alpha, void* a, Int lda,        \
                                void* x, Int incx, void* beta, void* y, Int incy) {               \
    Routine(#prefix "gemv", dtype).gemv(trans, m, n, alpha, a, lda, x, incx, beta, y, incy);      \
  }                                                                                               \
  extern "C" void prefix##trmv_(Letter uplo, Letter trans, Letter diag, Int n, void* a, Int lda,  \
                                void* x, Int incx) {                                              \
    Routine(#prefix "trmv", dtype).trmv(uplo, trans, diag, n, a, lda, x, incx);                   \
  }                                                                                               \
  extern "C" void rank_1##_(Letter uplo, Int n, void* alpha, void* x, Int incx, void* a,          \
                            Int lda) {                                                            \
    Routine(#rank_1, dtype).syr(uplo, n, alpha, x, incx, a, lda);                                 \
  }                                                                                               \
  extern "C" void rank_1##2_(Letter uplo, Int n, void* alpha, void* x, Int incx, void* y,         \
                             Int incy, void* a, Int lda) {                                        \
    Routine(#rank_1 "2", dtype).syr2(uplo, n, alpha, x, incx, y, incy, a, lda);                   \
  }                                                                                               \
  OPRACK_EXPORT_TRIANGULAR(prefix, trmm, dtype)                                                   \
  OPRACK_EXPORT_TRIANGULAR(prefix, trsm, dtype)

OPRACK_EXPORT_FAMILY(s, ssyr, OPRACK_F32)
OPRACK_EXPORT_FAMILY(d, dsyr, OPRACK_F64)
OPRACK_EXPORT_FAMILY(c, cher, OPRACK_C64)
OPRACK_EXPORT_FAMILY(z, zher, OPRACK_C128)
OPRACK_EXPORT_GER(sger, OPRACK_F32)
OPRACK_EXPORT_GER(dger, OPRACK_F64)
OPRACK_EXPORT_GER(cgeru, OPRACK_C64)
OPRACK_EXPORT_GER(cgerc, OPRACK_C64)
OPRACK_EXPORT_GER(zgeru, OPRACK_C128)
OPRACK_EXPORT_GER(zgerc, OPRACK_C128)

}  // namespace oprack
