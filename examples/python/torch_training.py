"""Learns a matrix through gemm and solve, with PyTorch's autograd and torch.compile."""

import torch

import oprack.torch
from oprack.ops import blas


def ridge_loss(features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """How far the best ridge regression on these features is from the targets."""
    identity = torch.eye(features.shape[-1], device=features.device)
    gram = blas.gemm(features, features, identity, beta=0.1, trans_a="T")
    weights = blas.solve(gram, blas.gemm(features, targets, trans_a="T"))
    return blas.gemm(features, weights, targets, beta=-1).square().mean()


def train(device: str = "cpu", backend: str = "inductor") -> list[float]:
    """Finds the 2 directions, of 8, on which the targets depend. Returns the loss at each step."""
    torch.manual_seed(0)
    inputs = torch.randn(64, 8, device=device)
    targets = inputs[:, :2] + inputs[:, 2:4]
    projection = torch.randn(8, 2, device=device, requires_grad=True)
    optimiser = torch.optim.Adam([projection], lr=0.1)

    compiled_loss = torch.compile(ridge_loss, fullgraph=True, backend=backend)
    losses = []
    for _ in range(100):
        optimiser.zero_grad()
        loss = compiled_loss(torch.ops.oprack_blas.gemm(inputs, projection), targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    first, *_, last = train()
    print(f"oprack {oprack.__version__}: the loss fell from {first:.3g} to {last:.3g}")
