"""Muon (Jordan et al. 2024) for convolutions. torch's own takes matrices only, and works in bfloat16."""

from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved towards 1 by five Newton-Schulz steps."""
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    """Steps are scaled so that `lr` is roughly the change in each weight, as with Adam."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, momentum: float = 0.9) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                average = self.state[weight].setdefault("average", torch.zeros_like(weight))
                average.lerp_(weight.grad, 1 - group["momentum"])
                direction = weight.grad.lerp(average, group["momentum"]).reshape(len(weight), -1)
                update = orthogonalise_matrix(direction) * max(direction.shape) ** 0.5
                weight.sub_(update.view(weight.shape), alpha=group["lr"])
