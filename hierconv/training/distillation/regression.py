"""Weighted least squares over tokens, with which pruning refits an encoder's matrices."""

import torch
from torch import Tensor, nn

RIDGE_PENALTY = 0.01  # relative to the median variance of an input
SELECTION_PENALTY = 0.02  # relative to the mean variance of a feature
UNIFORM_ERROR_WEIGHT = 0.3  # of all output directions, relative to those of the gradients


def fit_linear_layer(
    layer: nn.Linear, inputs: Tensor, expected: Tensor, prior: Tensor, token_weights: Tensor
) -> None:
    """Set the parameters of `layer` by ridge regression towards `prior`.

    Args:
        layer: The layer to change.
        inputs: [tokens, in_features].
        expected: [tokens, out_features].
        prior: [out_features, in_features].
        token_weights: [tokens], with a sum of 1.
    """
    centered = _center_values(inputs, token_weights)
    gram = centered.T @ centered
    gram.diagonal().add_(RIDGE_PENALTY * gram.diagonal().median() + 1e-12)
    covariance = centered.T @ _center_values(expected - inputs @ prior.T, token_weights)
    layer.weight.copy_(prior + torch.linalg.solve(gram, covariance).T)
    layer.bias.copy_(token_weights @ expected - layer.weight @ (token_weights @ inputs))


def select_features(
    features: Tensor, expected: Tensor, gradients: Tensor, token_weights: Tensor, feature_count: int
) -> Tensor:
    """Choose features one at a time, each time the one that reduces a regression's error most.

    Args:
        features: [tokens, features].
        expected: [tokens, outputs].
        gradients: [tokens, outputs]. An error counts more in their directions.
        token_weights: [tokens], with a sum of 1.
        feature_count: How many features to choose.

    Returns:
        Their indexes, in ascending order.
    """
    if feature_count == features.shape[1]:
        return torch.arange(feature_count)
    centered = _center_values(features, token_weights)
    metric = gradients.T @ gradients
    metric /= metric.trace() + 1e-30
    metric.diagonal().add_(UNIFORM_ERROR_WEIGHT / len(metric))
    gram = centered.T @ centered
    covariance = (
        centered.T @ _center_values(expected, token_weights) @ torch.linalg.cholesky(metric)
    )
    variances = gram.diagonal().clone()
    penalty = SELECTION_PENALTY * variances.mean()
    factor = gram.new_zeros(feature_count, len(gram))  # the pivoted Cholesky factor of `gram`
    selected: list[int] = []
    for step in range(feature_count):
        gains = covariance.square().sum(1) / (variances + penalty)
        gains[selected] = -1
        selected.append(index := int(gains.argmax()))
        deviation = (variances[index] + penalty).sqrt()
        factor[step] = (gram[index] - factor[:step, index] @ factor[:step]) / deviation
        covariance.addr_(factor[step], covariance[index] / deviation, alpha=-1)
        variances = (variances - factor[step].square()).clamp(min=0)
    return torch.tensor(sorted(selected))


def _center_values(values: Tensor, token_weights: Tensor) -> Tensor:
    return (values - token_weights @ values) * token_weights.sqrt()[:, None]
