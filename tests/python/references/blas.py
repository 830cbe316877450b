"""The blas pack, from SciPy's BLAS and LAPACK in double precision, one matrix at a time."""

import functools

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from references.draw import Case, Result, over_batch, real_dtype, rounded

TRANS = "NTC"
LONGEST_VECTOR = 20000


def routine(draw, real, complex_=None, library=blas):
    return getattr(library, f"z{complex_ or real}" if draw.is_complex else f"d{real}")


def operand(draw, batch, *core, dtype=None):
    return draw.values((*draw.narrowed(batch), *core), -1, 1, dtype)


def op(a, trans):
    return {"N": a, "T": a.mT, "C": a.mT.conj()}[trans]


def sum_error(terms, magnitudes):
    """Bounds our error plus the reference's, for a sum of complex products in any order."""
    return 2 * (terms + 4) * magnitudes


def with_unread(a, is_read):
    return np.where(is_read, a, np.nan)


def triangle(n, uplo, with_diagonal=True):
    lower = np.tri(n, k=0 if with_diagonal else -1, dtype=bool)
    return lower if uplo == "L" else lower.T


def norm(real, complex_):
    def reference(draw):
        x = operand(draw, draw.batch(), draw.extent(LONGEST_VECTOR))
        evaluate = getattr(blas, complex_ if draw.is_complex else real)
        result = over_batch(evaluate, [], (x, 1), dtype=float)
        return Case([x], [Result(result, sum_error(x.shape[-1], result), real_dtype(draw.dtype))])

    return reference


def iamax(draw):
    # Multiples of 1/16 add exactly, and often give equal magnitudes.
    x = np.round(operand(draw, draw.batch(), draw.extent(LONGEST_VECTOR)) * 16) / 16
    result = over_batch(blas.izamax if draw.is_complex else blas.idamax, [], (x, 1), dtype=np.int64)
    return Case([x], [Result(result, dtype="i64")])


def dot(draw):
    batch, n, conj = draw.batch(), draw.extent(LONGEST_VECTOR), draw.pick(False, True)
    x, y = operand(draw, batch, n), operand(draw, batch, n)
    result = over_batch(routine(draw, "dot", "dotc" if conj else "dotu"), [], (x, 1), (y, 1))
    return Case([x, y], [Result(result, sum_error(n, abs(x * y).sum(-1)))], {"conj": conj})


def vectors(draw):
    batch, n = draw.batch(), draw.extent(LONGEST_VECTOR // 10)
    x, y = operand(draw, batch, n), operand(draw, batch, n)
    return x, y, lambda function: over_batch(function, [n], (x, 1), (y, 1))


def scal(draw):
    x, alpha = operand(draw, draw.batch(), draw.extent()), draw.scalar()
    result = over_batch(lambda x: routine(draw, "scal")(alpha, x), x.shape[-1:], (x, 1))
    return Case([x], [Result(result, 3 * abs(result))], {"alpha": alpha})


def copy(draw):
    x = operand(draw, draw.batch(), draw.extent())
    result = over_batch(lambda x: routine(draw, "copy")(x, 0 * x), x.shape[-1:], (x, 1))
    return Case([x], [Result(result)])


def axpy(draw):
    (x, y, each), alpha = vectors(draw), draw.scalar()
    result = each(lambda x, y: routine(draw, "axpy")(x, y, a=alpha))
    return Case([x, y], [Result(result, sum_error(1, abs(alpha * x) + abs(y)))], {"alpha": alpha})


def swap(draw):
    x, y, each = vectors(draw)
    results = [each(lambda x, y, i=i: routine(draw, "swap")(x, y)[i]) for i in (0, 1)]
    return Case([x, y], [Result(result) for result in results])


def rot(draw):
    (x, y, each), c, s = vectors(draw), draw.scalar(real=True), draw.scalar()
    rotate = lapack.zrot if draw.is_complex else blas.drot
    error = sum_error(2, (abs(c) + abs(s)) * (abs(x) + abs(y)))
    results = [each(lambda x, y, i=i: rotate(x, y, c, s)[i]) for i in (0, 1)]
    return Case([x, y], [Result(result, error) for result in results], {"c": c, "s": s})


def gemm(draw):
    batch, (m, n, k) = draw.batch(), (draw.extent() for _ in "mnk")
    trans_a, trans_b, alpha = draw.pick(*TRANS), draw.pick(*TRANS), draw.scalar()
    dtypes = [*draw.pick([draw.dtype, draw.beside()], [draw.beside(), draw.dtype]), draw.beside()]
    a = operand(draw, batch, *((m, k) if trans_a == "N" else (k, m)), dtype=dtypes[0])
    b = operand(draw, batch, *((k, n) if trans_b == "N" else (n, k)), dtype=dtypes[1])
    has_c = draw.sometimes(0.6)
    c = operand(draw, batch, m, n, dtype=dtypes[2]) if has_c else np.zeros((m, n))
    beta = draw.scalar() if has_c else 0

    def product(a, b, c):
        return routine(draw, "gemm")(alpha, a, b, beta, c, *map(TRANS.index, (trans_a, trans_b)))

    result = over_batch(product, [m, n], (a, 2), (b, 2), (c, 2))
    error = sum_error(k, abs(alpha * op(a, trans_a)) @ abs(op(b, trans_b)) + abs(beta * c))
    attributes = {"alpha": alpha, "beta": beta, "trans_a": trans_a, "trans_b": trans_b}
    return Case([a, b, c if has_c else None], [Result(result, error)], attributes, dtypes)


def gemv(draw):
    batch, m, n, trans = draw.batch(), draw.extent(400), draw.extent(400), draw.pick(*TRANS)
    a, x = operand(draw, batch, *((m, n) if trans == "N" else (n, m))), operand(draw, batch, n)
    has_y, alpha = draw.sometimes(0.6), draw.scalar()
    y, beta = (operand(draw, batch, m), draw.scalar()) if has_y else (np.zeros(m), 0)

    def product(a, x, y):
        return routine(draw, "gemv")(alpha, a, x, beta, y, trans=TRANS.index(trans))

    result = over_batch(product, [m], (a, 2), (x, 1), (y, 1))
    error = sum_error(n, np.matvec(abs(alpha * op(a, trans)), abs(x)) + abs(beta * y))
    attributes = {"alpha": alpha, "beta": beta, "trans": trans}
    return Case([a, x, y if has_y else None], [Result(result, error)], attributes)


def update(name):
    """ger, syr or syr2. Real and imaginary parts are at most 1, and alpha's at most 1.5."""

    def reference(draw):
        batch, m, conj = draw.batch(), draw.extent(), draw.pick(False, True)
        n = draw.extent() if name == "ger" else m
        factors = [operand(draw, batch, m), operand(draw, batch, n)][: 1 if name == "syr" else 2]
        has_a, uplo = draw.sometimes(0.7), draw.pick("L", "U")
        a = operand(draw, batch, m, n) if has_a else np.zeros((m, n))
        alpha = draw.scalar(real=conj and name == "syr")
        options = {} if name == "ger" else {"lower": uplo == "L"}
        forms = {"ger": ("geru", "gerc"), "syr": ("syr", "her"), "syr2": (None, "her2")}

        def updated(a, *factors):
            if draw.is_complex and not forms[name][conj]:
                # BLAS has no zsyr2, so this uses zsyr2k with k = 1.
                return blas.zsyr2k(alpha, *(x[:, None] for x in factors), 1, a, **options)
            return routine(draw, name, forms[name][conj])(alpha, *factors, a=a, **options)

        result = over_batch(updated, [m, n], (a, 2), *((x, 1) for x in factors))
        attributes = {"alpha": alpha, "conj": conj, **({"uplo": uplo} if options else {})}
        return Case(
            [*factors, a if has_a else None], [Result(result, sum_error(2, 10))], attributes
        )

    return reference


def triangular(draw, batch, n):
    """Well-conditioned matrices, as stored (NaN where unread) and as the operator sees them."""
    form = {"uplo": draw.pick("L", "U"), "trans": draw.pick(*TRANS), "diag": draw.pick("N", "U")}
    is_unit = form["diag"] == "U"
    a = rounded(operand(draw, batch, n, n) / n + 2 * np.eye(n), draw.dtype)
    is_read = triangle(n, form["uplo"], not is_unit)
    options = {"lower": form["uplo"] == "L", "diag": is_unit}
    counted = op(a * is_read + is_unit * np.eye(n), form["trans"])
    return with_unread(a, is_read), counted, form, options


def trmv(draw):
    batch, n = draw.batch(), draw.extent(300)
    (a, counted, form, options), x = triangular(draw, batch, n), operand(draw, batch, n)
    product = functools.partial(routine(draw, "trmv"), trans=TRANS.index(form["trans"]), **options)
    result = over_batch(product, [n], (a, 2), (x, 1))
    return Case([a, x], [Result(result, sum_error(n, np.matvec(abs(counted), abs(x))))], form)


def solution_error(a, x):
    """The usual forward error bound for each matrix: its order times its condition number."""
    conditions = over_batch(np.linalg.cond, [1, 1], (a, 2), dtype=float)
    return sum_error(a.shape[-1], conditions * abs(x).max((-2, -1), keepdims=True, initial=0))


def triangular_with_matrix(name):
    def reference(draw):
        batch, m, n, side = draw.batch(), draw.extent(), draw.extent(), draw.pick("L", "R")
        order, alpha = m if side == "L" else n, draw.scalar()
        (a, counted, form, options), b = triangular(draw, batch, order), operand(draw, batch, m, n)
        options.update(side=side == "R", trans_a=TRANS.index(form["trans"]))
        evaluate = functools.partial(routine(draw, name), alpha, **options)
        result = over_batch(evaluate, [m, n], (a, 2), (b, 2))
        magnitudes = abs(counted) @ abs(b) if side == "L" else abs(b) @ abs(counted)
        error = sum_error(order, abs(alpha) * magnitudes)
        error = solution_error(counted, result) if name == "trsm" else error
        return Case([a, b], [Result(result, error)], {"alpha": alpha, "side": side, **form})

    return reference


def damaged(draw, a, damage):
    """A copy in which `damage(matrix, position)` has spoilt some of the matrices."""
    a = a.copy()
    for index in np.ndindex(a.shape[:-2]):
        if draw.sometimes():
            damage(a[index], draw.random.integers(a.shape[-1]))
    return a


def with_info(result, info):
    info = np.broadcast_to(info, result.values.shape[:-2])
    error = np.where(info[..., None, None] == 0, result.error, np.inf)
    return [Result(result.values, error), Result(info, dtype="i32")]


def elimination(has_b, has_info):
    def reference(draw):
        batch, n = draw.batch(), draw.extent()
        noise = draw.random.uniform(-1, 1, (*draw.narrowed(batch), n, n, 2)) @ [1, 1j]
        # a is well conditioned, but needs pivoting, as its large entries are off the diagonal.
        a = (noise if draw.is_complex else noise.real) + 3 * np.sqrt(n) * np.eye(n)
        a = rounded(a[..., draw.random.permutation(n), :], draw.dtype)
        others = [operand(draw, batch, n, draw.extent())] if has_b else []
        evaluate = scipy.linalg.solve if has_b else scipy.linalg.inv
        x = over_batch(evaluate, [a, *others][-1].shape[-2:], (a, 2), *((b, 2) for b in others))
        result = Result(x, solution_error(a, x))
        if not has_info:
            return Case([a, *others], [result])
        a = damaged(draw, a, lambda matrix, column: matrix[:, column].fill(0))
        factor = routine(draw, "getrf", library=lapack)
        info = over_batch(lambda matrix: factor(matrix)[-1], [], (a, 2), dtype=np.int32)
        return Case([a, *others], with_info(result, info))

    return reference


def cholesky(has_info):
    def reference(draw):
        n, uplo = draw.extent(), draw.pick("L", "U")
        root = operand(draw, draw.batch(), n, n)
        a = rounded(root @ op(root, "C") + n * np.eye(n), draw.dtype)
        factor = functools.partial(routine(draw, "potrf", library=lapack), lower=uplo == "L")
        x = over_batch(lambda matrix: factor(matrix)[0], [n, n], (a, 2))
        results = [Result(x, solution_error(a, x) * triangle(n, uplo))]
        if has_info:
            a = damaged(draw, a, lambda matrix, i: matrix[i, i : i + 1].fill(-1))
            info = over_batch(lambda matrix: factor(matrix)[-1], [], (a, 2), dtype=np.int32)
            results = with_info(results[0], info)
        return Case([with_unread(a, triangle(n, uplo))], results, {"uplo": uplo})

    return reference


REFERENCES = {
    **{each.__name__: each for each in (iamax, dot, scal, copy, axpy, swap, rot, gemm, gemv, trmv)},
    "asum": norm("dasum", "dzasum"),
    "nrm2": norm("dnrm2", "dznrm2"),
    **{name: update(name) for name in ("ger", "syr", "syr2")},
    **{name: triangular_with_matrix(name) for name in ("trmm", "trsm")},
    "inverse": elimination(has_b=False, has_info=False),
    "inverse_ex": elimination(has_b=False, has_info=True),
    "solve": elimination(has_b=True, has_info=False),
    "solve_ex": elimination(has_b=True, has_info=True),
    "cholesky": cholesky(has_info=False),
    "cholesky_ex": cholesky(has_info=True),
}
