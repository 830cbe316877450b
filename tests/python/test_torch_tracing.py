"""PyTorch's tracers record every call or refuse it, and an unsuitable PyTorch is named as such."""

import pytest
import torch
from binding_support import run_python
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._trace import trace as jit_trace  # Recent versions lack the public name.

import oprack
from oprack.ops import blas, elementwise, signal

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.* deprecated")


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


TRACERS = {
    "jit.trace": lambda function, x: jit_trace(Call(function), x, check_trace=False),
    "make_fx": lambda function, x: make_fx(Call(function))(x),
    "make_fx.pre_dispatch": lambda function, x: make_fx(Call(function), pre_dispatch=True)(x),
    "make_fx.symbolic": lambda function, x: make_fx(Call(function), tracing_mode="symbolic")(x),
    "export": lambda function, x: torch.export.export(Call(function), (x,)).module(),
}
each_tracer = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
CALLS = {
    "operator": lambda x: blas.gemm(x, x, alpha=2, trans_a="T"),
    "number": lambda x: elementwise.add(x, 3),
    "out": lambda x: elementwise.neg(x, out=torch.empty_like(x)),
    "outputs": lambda x: blas.inverse_ex(x)[0],
    "attributes": lambda x: elementwise.abs(signal.rfft(elementwise.cast(x, "f64"), 4, axes=0)),
    "no input": lambda x: x * signal.hann(3, device=x.device),
    "fused": oprack.fuse(lambda x: x @ x * 2),
    "direct": lambda x: elementwise.mul.direct(x, 2),
}


@each_tracer
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_a_traced_call_is_recorded(trace, call):
    example, x = torch.rand(2, 3, 3) + 3 * torch.eye(3)
    want = call(x)
    torch.testing.assert_close(trace(call, example)(x), want)


@each_tracer
def test_what_cannot_be_recorded_is_refused(trace, example):
    graph = oprack.Graph(example("mmse").GRAPH_FILE.with_name("super_kernel.toml"))
    with pytest.raises(TypeError, match="cannot be traced"):
        trace(lambda x: graph(x, x), torch.ones(3))
    with pytest.raises(TypeError, match="is being traced"):
        trace(lambda x: torch.from_dlpack(oprack.Tensor(x)), torch.ones(3))


def test_symbolic_trace_is_refused():
    with pytest.raises(TypeError, match="use torch.export"):
        torch.fx.symbolic_trace(Call(elementwise.neg))


@pytest.mark.parametrize(
    "transform", [torch.func.grad, torch.func.jacfwd, torch.func.functionalize]
)
def test_a_call_on_constants_inside_a_transform(transform):
    constant, x = torch.arange(3.0), torch.ones(3)
    for call in (elementwise.neg, oprack.fuse(lambda x: -x), lambda x: elementwise.mul(-1, x)):
        got = transform(lambda x, call=call: (x * call(constant)).sum())(x)
        torch.testing.assert_close(got, transform(lambda x: (x * -constant).sum())(x))


def test_an_unsuitable_pytorch_is_named_before_anything_is_written():
    run_python("""
        import torch, oprack

        x = torch.ones(3)

        def check_refused(x, words):
            try:
                oprack.ops.elementwise.neg(x, out=x)
            except ImportError as error:
                assert words in str(error) and (x == 1).all(), error
            else:
                raise AssertionError(words)

        version, torch.__version__ = torch.__version__, "2.4.1+cu121"
        check_refused(x, "2.5 or newer for calls on its tensors, but this is PyTorch 2.4.1")
        torch.__version__ = "2.7.0"
        is_tracing = vars(torch._C).pop("_is_tracing")
        check_refused(x, "needs torch._C._is_tracing")
        torch._C._is_tracing = is_tracing
        assert (oprack.ops.elementwise.neg(x) == -1).all()
        check_refused(x.requires_grad_(), "2.8 or newer for gradients")
    """)
