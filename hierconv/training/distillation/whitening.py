"""Trains each matrix's update in coordinates in which the layer's inputs are decorrelated.

A few directions hold most of the inputs' variance. In the plain coordinates, a learning rate that
is safe along those is too low for all the others.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

DAMPING = 0.2  # added to each eigenvalue, relative to their mean


class _WhitenedUpdate(nn.Module):
    """Maps the trained update to `weight + update @ basis`."""

    weight: Tensor
    basis: Tensor

    def __init__(self, weight: Tensor, second_moments: Tensor) -> None:
        super().__init__()
        eigenvalues, eigenvectors = torch.linalg.eigh(second_moments)
        basis = eigenvectors / (eigenvalues / eigenvalues.mean() + DAMPING).sqrt()
        # Checkpoints hold the basis, since the signs of eigenvectors differ between machines.
        self.register_buffer("basis", basis.T.contiguous())
        self.register_buffer("weight", weight.clone(), persistent=False)

    def forward(self, update: Tensor) -> Tensor:
        with torch.autocast(update.device.type, enabled=False):
            return torch.addmm(self.weight, update, self.basis)


@contextmanager
def whiten_updates(encoder: nn.Module, batches: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Reparametrize the trainable linear layers of `encoder`, and merge their updates on exit.

    Args:
        encoder: A text encoder. Its outputs are the same before and after entry.
        batches: `input_ids` and `attention_mask` of sample comments.
    """
    layers = [
        module
        for module in encoder.modules()
        if isinstance(module, nn.Linear) and module.weight.requires_grad
    ]
    second_moments = {layer: torch.zeros(layer.in_features, layer.in_features) for layer in layers}
    inputs: dict[nn.Module, Tensor] = {}
    hooks = [
        layer.register_forward_hook(lambda module, values, _: inputs.update({module: values[0]}))
        for layer in layers
    ]
    with torch.no_grad():
        for input_ids, attention_mask in batches:
            encoder(input_ids, attention_mask=attention_mask)
            for layer in layers:
                tokens = inputs[layer][attention_mask.bool()]
                second_moments[layer] += tokens.T @ tokens
        for layer, hook in zip(layers, hooks, strict=True):
            hook.remove()
            parametrization = _WhitenedUpdate(layer.weight, second_moments[layer])
            layer.weight.zero_()
            parametrize.register_parametrization(layer, "weight", parametrization)
    yield
    for layer in layers:
        parametrize.remove_parametrizations(layer, "weight")
