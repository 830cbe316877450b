"""Gradients: right where an operator has them, and never dropped where it has none."""

import itertools

import pytest
import torch
from torch.autograd import forward_ad

import oprack

blas, elementwise, math = oprack.ops.blas, oprack.ops.elementwise, oprack.ops.math
REAL, COMPLEX = torch.float64, torch.complex128


@pytest.fixture
def leaf(device):
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=REAL, diagonal=0):
        x = torch.randn(shape, dtype=dtype, generator=generator)
        if diagonal:
            x += diagonal * torch.eye(shape[-1])
        return x.to(device).requires_grad_()

    return make


def check_derivatives(function, *inputs):
    """Against finite differences: backward, forward, and backward and forward over backward."""
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("dtype", [REAL, COMPLEX])
@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product("NTC", "NTc")))
def test_gemm_with_each_transposition(trans_a, trans_b, dtype, leaf):
    a = leaf(*((2, 3) if trans_a == "N" else (3, 2)), dtype=dtype)
    b = leaf(2, *((3, 4) if trans_b == "N" else (4, 3)), dtype=dtype)
    scaling = (1.5 - 2j, -0.5 + 1j) if dtype == COMPLEX else (1.5, -0.5)

    def product(a, b, c):
        return blas.gemm(a, b, c, *scaling, trans_a, trans_b)

    check_derivatives(product, a, b, leaf(2, 4, dtype=dtype))


@pytest.mark.parametrize(
    "batches",
    [((), (), ()), ((2,), (), ()), ((2, 1), (3,), (1, 1)), ((), (), (2,)), ((0,), (), ())],
)
def test_gemm_with_broadcast_batches(batches, leaf):
    shapes = [
        (*batch, *core) for batch, core in zip(batches, [(2, 3), (3, 4), (2, 4)], strict=True)
    ]
    inputs = [leaf(*shape, dtype=COMPLEX) for shape in shapes]
    got, want = blas.gemm(*inputs, alpha=2j, beta=3), 2j * inputs[0] @ inputs[1] + 3 * inputs[2]
    grad = leaf(*want.shape, dtype=COMPLEX)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, grad) for x in (got, want)))


@pytest.mark.parametrize(
    "dtypes", [(REAL, COMPLEX, REAL), (COMPLEX, REAL, COMPLEX), (REAL, REAL, COMPLEX)]
)
def test_gemm_of_real_with_complex(dtypes, leaf):
    inputs = [leaf(3, 3, dtype=dtype) for dtype in dtypes]
    check_derivatives(lambda a, b, c: blas.gemm(a, b, c, alpha=1j, beta=2 - 1j), *inputs)


@pytest.mark.parametrize("scaling", [{}, {"alpha": 0}, {"precision": "fast"}])
def test_gemm_without_c(scaling, leaf):
    check_derivatives(lambda a, b: blas.gemm(a, b, **scaling), leaf(2, 3), leaf(3, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_gemm_in_narrow_dtypes(dtype, leaf):
    # Small whole numbers, so that every product and sum is exact.
    shapes = [(3, 2, 4), (4, 5), (2, 5)]
    a, b, c = (leaf(*shape).detach().round().to(dtype).requires_grad_() for shape in shapes)
    got, want = blas.gemm(a, b, c, beta=2), a @ b + 2 * c
    grads = [torch.autograd.grad(x.sum(), (a, b, c)) for x in (got, want)]
    torch.testing.assert_close(*grads, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [REAL, COMPLEX])
def test_inverse(dtype, leaf):
    a = leaf(2, 3, 3, dtype=dtype, diagonal=4)
    check_derivatives(blas.inverse, a)
    check_derivatives(lambda a: blas.inverse_ex(a)[0], a)
    assert not blas.inverse_ex(a)[1].requires_grad


@pytest.mark.parametrize("dtype", [REAL, COMPLEX])
@pytest.mark.parametrize("batches", [((), ()), ((2,), ()), ((), (2,)), ((2, 1), (3,))])
def test_solve(batches, dtype, leaf):
    a, b = leaf(*batches[0], 3, 3, dtype=dtype, diagonal=4), leaf(*batches[1], 3, 2, dtype=dtype)
    check_derivatives(blas.solve, a, b)
    check_derivatives(lambda a, b: blas.solve_ex(a, b)[0], a, b)


@pytest.mark.parametrize("dtype", [REAL, COMPLEX])
@pytest.mark.parametrize("op", [blas.inverse_ex, blas.solve_ex], ids=["inverse_ex", "solve_ex"])
def test_a_singular_matrix_has_nan_for_every_derivative(op, dtype, leaf):
    a, b = leaf(2, 3, 3, dtype=dtype, diagonal=4), leaf(2, 3, 2, dtype=dtype)
    a.detach()[0, :, 2] = 0
    inputs = (a, b)[: len(op.schema.inputs)]
    out, info = op(*inputs)
    assert info.tolist() == [3, 0]
    out.data[0] = 1  # The result is unspecified there, so it may look quite plausible.
    grads = torch.autograd.grad(out, inputs, torch.ones_like(out))
    _, tangent = torch.func.jvp(lambda *inputs: op(*inputs)[0], inputs, inputs)
    for derivative in (*grads, tangent):
        assert derivative[0].isnan().all()
        assert derivative[1].isfinite().all()


def test_only_some_inputs_need_a_gradient(leaf):
    a, b = leaf(3, 3, diagonal=4), leaf(3, 3)
    for op in (blas.gemm, blas.solve):
        check_derivatives(lambda a, op=op: op(a, b.detach()), a)
        check_derivatives(lambda b, op=op: op(a.detach(), b), b)


def test_a_lazy_conjugate_keeps_its_gradient(leaf):
    check_derivatives(lambda a: blas.gemm(a.mH, a.conj()), leaf(3, 3, dtype=COMPLEX))


def test_under_torch_func(leaf):
    a, b = leaf(3, 3, diagonal=4).detach(), leaf(3, 2).detach()

    def ours(a):
        return blas.gemm(blas.inverse(a), blas.solve(a, b)).square().sum()

    def theirs(a):
        return (torch.linalg.inv(a) @ torch.linalg.solve(a, b)).square().sum()

    for transform in (torch.func.grad, torch.func.jacfwd, torch.func.hessian):
        torch.testing.assert_close(transform(ours)(a), transform(theirs)(a))


def test_out_takes_the_gradient_along(leaf):
    def in_place(a, b, c):
        c = c.clone()
        assert blas.gemm(a, b, c, beta=2, out=c) is c
        return c

    check_derivatives(in_place, leaf(2, 3), leaf(3, 4), leaf(2, 4))


def test_out_refuses_a_leaf_and_a_wrong_shape(leaf):
    a, c = leaf(2, 2), leaf(2, 2)
    with pytest.raises(RuntimeError, match="leaf"):
        blas.gemm(a, a, out=c)
    with pytest.raises(ValueError, match=r"blas.gemm: out is f64 \(3, 2, 2\)"):
        blas.gemm(a, a, out=a.new_empty(3, 2, 2))


def test_overwriting_a_saved_tensor_is_noticed(leaf):
    a, b = leaf(2, 2), leaf(2, 2).detach()
    product = blas.gemm(a, b)
    elementwise.add(b, b, out=b)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def with_tangent(function, x):
    with forward_ad.dual_level():
        function(forward_ad.make_dual(x.detach(), torch.ones_like(x)))


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda function, x: (function(x) + x).sum().backward(),
        lambda function, x: torch.func.grad(lambda x: (function(x) + x).sum())(x.detach()),
        lambda function, x: torch.func.jvp(function, (x.detach(),), (torch.ones_like(x),)),
        with_tangent,
    ],
    ids=["backward", "func.grad", "func.jvp", "dual"],
)
@pytest.mark.parametrize("route", ["oprack.ops", "torch.ops", "fused", "out"])
def test_an_operator_without_a_gradient_says_so(route, differentiate, leaf):
    import oprack.torch

    function = {
        "oprack.ops": math.exp,
        "torch.ops": torch.ops.oprack_math.exp,
        "fused": oprack.fuse(lambda x: math.exp(x) * 2),
        "out": lambda x: math.exp(x, out=torch.empty_like(x)),
    }[route]
    with pytest.raises(NotImplementedError, match=r"(math.exp|elementwise.mul) has no gradient"):
        differentiate(function, leaf(3))


def test_no_gradient_is_missed_where_none_could_flow(leaf):
    x = leaf(3)
    assert not math.is_finite(x).requires_grad
    with_tangent(math.is_finite, x)
    with torch.no_grad():
        assert not math.exp(x).requires_grad


def test_a_function_of_ones_own_supplies_a_gradient(leaf):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = math.exp(x)
            ctx.save_for_backward(result)
            return result

        @staticmethod
        def backward(ctx, grad):
            return elementwise.mul(grad, *ctx.saved_tensors)

    assert torch.autograd.gradcheck(Exp.apply, leaf(3))


def test_an_attribute_cannot_have_a_gradient(leaf):
    a = leaf(2, 2)
    for factor in (a, a.detach()):
        with pytest.raises(TypeError, match="alpha is an attribute"):
            blas.gemm(factor, factor, alpha=leaf())


def test_a_graph_file_refuses_a_gradient(leaf, example):
    graph = oprack.Graph(example("mmse").GRAPH_FILE.with_name("super_kernel.toml"))
    with pytest.raises(TypeError, match="no gradients"):
        graph(leaf(3), leaf(3))
