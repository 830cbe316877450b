"""How gradients work with the rest of PyTorch. test_torch_gradcheck_* check each operator's."""

import pytest
import torch
from gradient_checks import COMPLEX, REAL, check_derivatives
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import oprack

blas, elementwise, math = oprack.ops.blas, oprack.ops.elementwise, oprack.ops.math


@pytest.fixture
def leaf(device):
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=REAL, diagonal=0):
        x = torch.randn(shape, dtype=dtype, generator=generator)
        if diagonal:
            x += diagonal * torch.eye(shape[-1])
        return x.to(device).requires_grad_()

    return make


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


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_gemm_in_narrow_dtypes(dtype, leaf):
    # Small whole numbers, so that every product and sum is exact.
    shapes = [(3, 2, 4), (4, 5), (2, 5)]
    a, b, c = (leaf(*shape).detach().round().to(dtype).requires_grad_() for shape in shapes)
    got, want = blas.gemm(a, b, c, beta=2), a @ b + 2 * c
    grads = [torch.autograd.grad(x.sum(), (a, b, c)) for x in (got, want)]
    torch.testing.assert_close(*grads, rtol=0, atol=0)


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

    def twice_forward(function):
        return torch.func.jacfwd(torch.func.jacfwd(function))

    # The references use only reverse mode, as PyTorch 2.11 gets twice_forward of its solve wrong.
    gradient = torch.func.grad(theirs)
    for transforms, want in (
        ((torch.func.grad, torch.func.jacfwd), gradient(a)),
        ((torch.func.hessian, twice_forward), torch.func.jacrev(gradient)(a)),
    ):
        for transform in transforms:
            torch.testing.assert_close(transform(ours)(a), want)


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


def test_only_what_the_gradient_reads_is_saved(leaf):
    x, y = leaf(3), leaf(3)
    assert elementwise.add(x, y).grad_fn.saved_tensors == ()
    for result, want in (
        (elementwise.mul(x, y.detach()), y),
        (math.sin(x), x),
        (math.exp(x), None),
    ):
        (saved,) = result.grad_fn.saved_tensors
        assert saved.data_ptr() == (result if want is None else want).data_ptr()


@pytest.mark.parametrize(
    "add", [elementwise.add, oprack.fuse(lambda x, y: x.reshape(4) + y.reshape(4))]
)
def test_two_leaves_do_not_share_a_gradient(add, leaf):
    x, y = leaf(2, 2), leaf(2, 2)
    for _ in range(2):
        (add(x, y) * 3).sum().backward()
    assert x.grad.tolist() == y.grad.tolist() == [[6, 6]] * 2


def test_an_update_in_place_leaves_other_tangents_alone(leaf):
    x, tangent = leaf(3).detach(), leaf(3).detach()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent.clone())
        elementwise.add(dual, x).mul_(2)
        assert torch.equal(forward_ad.unpack_dual(dual).tangent, tangent)


def test_lazy_and_expanded_gradients(leaf):
    x, grad = leaf(2, 3, dtype=COMPLEX), leaf(3, dtype=COMPLEX).detach().conj().expand(2, 3)
    for ours, theirs, lazy in ((math.exp, torch.exp, grad), (elementwise.abs, abs, grad.imag)):
        torch.testing.assert_close(*(torch.autograd.grad(f(x), x, lazy) for f in (ours, theirs)))


def test_batched_gradients(leaf):
    x = leaf(2, 2)
    functions = (lambda x: math.sin(blas.gemm(x, x)), lambda x: (x @ x).sin())
    jacobian = torch.autograd.functional.jacobian
    torch.testing.assert_close(*(jacobian(f, x, vectorize=True) for f in functions))


def operators_called(function, *inputs):
    """The result, and the names of the oprack operators that ran."""
    names = []

    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            names.extend([op.name()] * op.namespace.startswith("oprack"))
            return op(*args, **(kwargs or {}))

    with Log():
        return function(*inputs), names


MAPPED = {
    "reduce": (lambda x, y: elementwise.reduce(x, "ab:b", "max"), (1, None)),
    "reduce all": (lambda x, y: elementwise.reduce(x), (2, None)),
    "diagonal": (lambda x, y: elementwise.permute(x, "aa->a"), (0, None)),
    "by labels": (lambda x, y: elementwise.binary(y, x, "b, ba -> ab"), (1, None)),
    "both": (lambda x, y: elementwise.binary(y, x, "a,ab->ab", op="mul"), (2, 1)),
    "by position": (lambda x, y: elementwise.binary(x, y.expand(3, 3), "aa,aa->aa"), (0, None)),
    "no modes": (lambda x, y: elementwise.binary(x, y), (1, 0)),
}


@pytest.mark.parametrize(("function", "axes"), MAPPED.values(), ids=MAPPED)
def test_vmap_makes_one_call_of_an_operator_with_modes(function, axes, leaf):
    x, y = leaf(3, 3, 3), leaf(3) if axes[1] is None else leaf(3, 3)
    got, names = operators_called(torch.vmap(function, axes), x, y)
    rows = zip(x.unbind(axes[0]), [y] * 3 if axes[1] is None else y.unbind(axes[1]), strict=True)
    torch.testing.assert_close(got, torch.stack([function(*row) for row in rows]))
    assert len(names) == 1


def test_per_sample_gradients_of_a_bias_need_no_loop(leaf):
    bias, x = leaf(3).detach(), leaf(5, 2, 3).detach()
    gradient = torch.func.grad(lambda bias, x: elementwise.add(x, bias).sin().sum())
    got, names = operators_called(torch.vmap(gradient, (None, 0)), bias, x)
    torch.testing.assert_close(got, (x + bias).cos().sum(1))
    assert names.count("oprack_elementwise::reduce") == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, REAL, torch.complex64, COMPLEX])
def test_a_higher_order_copies_no_number_from_the_host(dtype, leaf, monkeypatch):
    x, factor = leaf(3, dtype=dtype), -0.5 + 2j if dtype.is_complex else -0.5
    result, ones = oprack.fuse(lambda x: x * factor * x)(x), torch.ones_like(x)
    monkeypatch.delattr(torch, "tensor")
    got = torch.autograd.grad(result, x, ones, create_graph=True)[0]
    monkeypatch.undo()
    torch.testing.assert_close(got, (2 * factor * x).conj())


@pytest.mark.parametrize("drop", [oprack.trim, oprack.rescan])
def test_the_graphs_of_gradients_are_cached_until_dropped(drop, leaf):
    x = leaf(3)
    result = math.sin(x)
    assert math.sin(x).grad_fn.plan is result.grad_fn.plan
    drop()
    assert math.sin(x).grad_fn.plan is not result.grad_fn.plan
    torch.testing.assert_close(torch.autograd.grad(result.sum(), x)[0], x.cos())


def test_no_gradient_is_missed_where_none_could_flow(leaf):
    x = leaf(3)
    assert not math.is_finite(x).requires_grad
    with forward_ad.dual_level():
        math.is_finite(forward_ad.make_dual(x.detach(), torch.ones_like(x)))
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
