"""Checks the pack's gradients against PyTorch's own, and then trains through its operators."""

import torch

import oprack.torch

torch.manual_seed(0)
ops = oprack.ops.mypack
h, y = (torch.randn(2, 4, columns, dtype=torch.complex128) for columns in (3, 1))
noise = torch.eye(3, dtype=torch.complex128)
inputs = [each.requires_grad_() for each in (h, y, noise)]
got = ops.softsign(ops.lmmse(h, y, noise).real).sum()
want = torch.nn.functional.softsign(torch.linalg.solve(h.mH @ h + noise, h.mH @ y).real).sum()
torch.testing.assert_close(got, want)
torch.testing.assert_close(torch.autograd.grad(got, inputs), torch.autograd.grad(want, inputs))

x = torch.zeros(5, 3, requires_grad=True)
optimizer = torch.optim.SGD([x], lr=0.02)
losses = []
for _ in range(100):
    optimizer.zero_grad()
    loss = (ops.layer(x, gain=1)[0] - 0.25).square().sum()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
assert losses[-1] < losses[0] / 10, losses
