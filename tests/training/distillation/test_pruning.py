import numpy as np
import pytest
import torch
from pytest import approx
from sklearn.linear_model import Ridge
from transformers import AutoConfig, AutoModel

from hierconv.models.quantization import clamp_linear_inputs
from hierconv.training.distillation.pruning import prune_encoder
from hierconv.training.distillation.regression import (
    RIDGE_PENALTY,
    fit_linear_layer,
    select_features,
)


def create_encoder(model_type):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
    config = AutoConfig.for_model(
        model_type, vocab_size=50, intermediate_size=64, initializer_range=0.1, **sizes
    )
    return AutoModel.from_config(config).eval()


def sample_tokens(encoder):
    mask = (torch.arange(12) < torch.randint(3, 13, (200, 1))).long()
    return torch.randint(3, 50, mask.shape).where(mask.bool(), encoder.config.pad_token_id), mask


def compute_states(encoder, tokens):
    return encoder(tokens[0], attention_mask=tokens[1])[0][tokens[1].bool()].detach().numpy()


def measure_explained_variance(encoder, hidden_size, intermediate_size):
    """How well a linear map of the pruned states gives a probe's output, on new tokens."""
    probe, training, test = torch.randn(1, 32), sample_tokens(encoder), sample_tokens(encoder)
    pruned, bounds = prune_encoder(encoder, [training], probe, hidden_size, intermediate_size)
    clamp_linear_inputs(pruned, bounds)
    assert len(bounds) == sum(isinstance(module, torch.nn.Linear) for module in pruned.modules())
    training_pair, test_pair = (
        (compute_states(pruned, tokens), compute_states(encoder, tokens) @ probe[0].numpy())
        for tokens in (training, test)
    )
    return pruned, Ridge().fit(*training_pair).score(*test_pair)


@pytest.mark.parametrize("model_type", ["bert", "roberta"])
def test_encoder_of_full_width_reproduces_the_original(model_type):
    assert measure_explained_variance(create_encoder(model_type), 99, 99)[1] > 0.99


def test_pruning_drops_unused_feed_forward_units_without_loss():
    encoder = create_encoder("roberta")
    for layer in encoder.encoder.layer:
        layer.intermediate.dense.weight.data[::2] = 0
    pruned, explained_variance = measure_explained_variance(encoder, 32, 32)
    assert (pruned.config.intermediate_size, explained_variance > 0.99) == (32, True)


def test_hidden_size_is_rounded_down_to_whole_heads():
    pruned, explained_variance = measure_explained_variance(create_encoder("bert"), 30, 64)
    assert (pruned.config.hidden_size, pruned.config.num_attention_heads) == (24, 3)
    assert explained_variance > 0.8


@torch.no_grad()
def test_fitted_layer_equals_weighted_ridge_regression():
    torch.manual_seed(0)
    inputs, expected, weights = torch.randn(50, 5), torch.randn(50, 2), torch.randn(50).softmax(0)
    layer = torch.nn.Linear(5, 2)
    fit_linear_layer(layer, inputs, expected, torch.zeros(2, 5), weights)
    variances = np.cov(inputs.T, aweights=weights, bias=True).diagonal()
    oracle = Ridge(RIDGE_PENALTY * np.median(variances)).fit(inputs, expected, weights.numpy())
    assert layer(inputs).numpy() == approx(oracle.predict(inputs), abs=1e-4)


def test_selection_skips_a_copy_of_a_selected_feature():
    torch.manual_seed(0)
    features = torch.randn(300, 6)
    features[:, 1] = features[:, 0]
    expected = 3 * features[:, :1] + features[:, 4:5]
    selected = select_features(features, expected, torch.ones(300, 1), torch.ones(300) / 300, 2)
    assert selected.tolist() in ([0, 4], [1, 4])
