"""Prunes a BERT or RoBERTa encoder to a narrower one whose linear layers clamp their inputs.

- The channels, attention heads and feed-forward units that are kept are those on which the
  outputs of a linear probe depend most.
- Layers are built from the lowest up. Each matrix is refitted by least squares, so that from the
  pruned and clamped inputs it gives the original's outputs. A layer thus also corrects the errors
  of those below it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention
from transformers import BertConfig, BertModel

from hierconv.training.distillation.packing import count_unused_positions
from hierconv.training.distillation.regression import fit_linear_layer, select_features

PRUNABLE_MODEL_TYPES = ("bert", "roberta")
SIGNED_BOUND_IN_RMS = 4.0
OUTLIER_QUANTILE = 0.995  # a few channels are far above the rest, and don't count in the RMS
FEED_FORWARD_QUANTILE = 0.9995  # these inputs are sparse, so their RMS underestimates their range
PROJECTIONS = ("attention.self.query", "attention.self.key", "attention.self.value")

TokenBatches = Sequence[tuple[Tensor, Tensor]]  # `input_ids` and `attention_mask`


@torch.no_grad()
def prune_encoder(
    encoder: Any, batches: TokenBatches, probe: Tensor, hidden_size: int, intermediate_size: int
) -> tuple[Any, dict[str, float]]:
    """Build a narrower encoder that approximates the outputs of `encoder` on sample comments.

    Args:
        encoder: A `BertModel` or a `RobertaModel`, on the CPU.
        batches: The sample comments.
        probe: [outputs, encoder's hidden size], applied to the mean of the last hidden states.
        hidden_size: The most channels to keep. It is rounded down to whole attention heads.
        intermediate_size: The most feed-forward units to keep in each layer.

    Returns:
        A `BertModel`, and the bound on the absolute inputs of each linear layer.
    """
    pruned: Any = BertModel(
        _build_config(encoder.config, hidden_size, intermediate_size), add_pooling_layer=False
    )
    gradients, importance = _measure_sensitivity(encoder.eval(), batches, probe)
    channels = _select_largest(importance, pruned.config.hidden_size)
    for name in ("word_embeddings", "position_embeddings", "token_type_embeddings"):
        weight = pruned.embeddings.get_parameter(f"{name}.weight")
        weight.copy_(encoder.embeddings.get_parameter(f"{name}.weight")[-len(weight) :, channels])

    def embed_tokens(model: Any) -> Tensor:
        return torch.cat([model.embeddings(ids)[mask.bool()] for ids, mask in batches])

    original_states = embed_tokens(encoder)
    _fit_layer_norm(
        pruned.eval().embeddings.LayerNorm, embed_tokens(pruned), original_states[:, channels]
    )
    lengths = [length for _, mask in batches for length in mask.sum(1).tolist()]
    pruner = _LayerPruner(channels, lengths, original_states, embed_tokens(pruned))
    bounds: dict[str, float] = {}
    for index, (source, target) in enumerate(
        zip(encoder.encoder.layer, pruned.encoder.layer, strict=True)
    ):
        pruner.prune_attention(source, target, gradients[source.attention.output.dense])
        pruner.prune_feed_forward(source, target, gradients[source.output.dense])
        bounds |= {f"encoder.layer.{index}.{name}": value for name, value in pruner.bounds.items()}
    return pruned, bounds


@dataclass
class _LayerPruner:
    """Advances the sample's states [tokens, channels] through both encoders, block by block."""

    channels: Tensor
    lengths: list[int]
    original_states: Tensor
    states: Tensor
    bounds: dict[str, float] = field(default_factory=dict)  # of the latest layer

    def prune_attention(self, source: Any, target: Any, gradients: Tensor) -> None:
        head_size = source.attention.self.attention_head_size
        token_weights = _weigh_tokens(gradients)
        expected = [source.get_submodule(name)(self.original_states) for name in PROJECTIONS]
        original_inputs = self._compute_attention(expected, head_size)
        centered = original_inputs - original_inputs.mean(0)
        effects = centered * (gradients @ source.attention.output.dense.weight)
        importance = effects.unflatten(1, (-1, head_size)).sum(2).square().sum(0)
        heads = _select_largest(importance, target.attention.self.num_attention_heads)
        units = (heads[:, None] * head_size + torch.arange(head_size)).flatten()
        inputs = self._clamp_inputs(self.states, *PROJECTIONS)
        for name, outputs in zip(PROJECTIONS, expected, strict=True):
            prior = source.get_submodule(name).weight[units][:, self.channels]
            fit_linear_layer(
                target.get_submodule(name), inputs, outputs[:, units], prior, token_weights
            )
        inputs = self._compute_attention(
            [target.get_submodule(name)(inputs) for name in PROJECTIONS], head_size
        )
        sums = source.attention.output.dense(original_inputs) + self.original_states
        inputs = self._clamp_inputs(inputs, "attention.output.dense")
        self._fit_output(
            source.attention.output, target.attention.output, inputs, sums, units, token_weights
        )

    def prune_feed_forward(self, source: Any, target: Any, gradients: Tensor) -> None:
        token_weights, layer = _weigh_tokens(gradients), target.intermediate.dense
        expected = source.intermediate.dense(self.original_states)
        original_inputs = source.intermediate.intermediate_act_fn(expected)
        sums = source.output.dense(original_inputs) + self.original_states
        units = select_features(
            original_inputs,
            sums[:, self.channels] - self.states,
            gradients[:, self.channels],
            token_weights,
            layer.out_features,
        )
        inputs = self._clamp_inputs(self.states, "intermediate.dense")
        prior = source.intermediate.dense.weight[units][:, self.channels]
        fit_linear_layer(layer, inputs, expected[:, units], prior, token_weights)
        inputs = self._clamp_inputs(target.intermediate(inputs), "output.dense")
        self._fit_output(source.output, target.output, inputs, sums, units, token_weights)

    def _fit_output(
        self,
        source: Any,
        target: Any,
        inputs: Tensor,
        sums: Tensor,
        units: Tensor,
        token_weights: Tensor,
    ) -> None:
        """Fit a block's last matrix and its LayerNorm. `sums` is the original LayerNorm's input."""
        prior = source.dense.weight[self.channels][:, units]
        fit_linear_layer(
            target.dense, inputs, sums[:, self.channels] - self.states, prior, token_weights
        )
        self.original_states = source.LayerNorm(sums)
        pruned_sums = target.dense(inputs) + self.states
        _fit_layer_norm(target.LayerNorm, pruned_sums, self.original_states[:, self.channels])
        self.states = target.LayerNorm(pruned_sums)

    def _compute_attention(self, projections: list[Tensor], head_size: int) -> Tensor:
        by_head = (item.unflatten(1, (-1, head_size)).transpose(0, 1) for item in projections)
        comments = zip(*(item.split(self.lengths, dim=1) for item in by_head), strict=True)
        outputs = [scaled_dot_product_attention(*comment) for comment in comments]
        return torch.cat(outputs, dim=1).transpose(0, 1).flatten(1)

    def _clamp_inputs(self, inputs: Tensor, *layer_names: str) -> Tensor:
        """Choose and apply a bound on the named layers' inputs, which sets their 8-bit scale."""
        magnitudes = inputs.abs().numpy()
        if layer_names == ("output.dense",):
            bound = np.quantile(magnitudes, FEED_FORWARD_QUANTILE)
        else:
            clipped = np.minimum(magnitudes, np.quantile(magnitudes, OUTLIER_QUANTILE))
            bound = SIGNED_BOUND_IN_RMS * np.sqrt(np.mean(clipped**2))
        bound = float(f"{bound:.3g}")
        self.bounds |= dict.fromkeys(layer_names, bound)
        return inputs.clamp(-bound, bound)


def _build_config(source: Any, hidden_size: int, intermediate_size: int) -> BertConfig:
    head_size = source.hidden_size // source.num_attention_heads
    head_count = max(1, min(hidden_size, source.hidden_size) // head_size)
    field_names = (
        "vocab_size num_hidden_layers hidden_act type_vocab_size layer_norm_eps pad_token_id"
    )
    return BertConfig(
        hidden_size=head_count * head_size,
        num_attention_heads=head_count,
        intermediate_size=min(intermediate_size, source.intermediate_size),
        max_position_embeddings=source.max_position_embeddings - count_unused_positions(source),
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        **{name: getattr(source, name) for name in field_names.split()},
    )


def _measure_sensitivity(
    encoder: Any, batches: TokenBatches, probe: Tensor
) -> tuple[dict[nn.Module, Tensor], Tensor]:
    """Return the probe's gradient [tokens, channels] by block, and each channel's importance."""
    blocks = [
        block for layer in encoder.encoder.layer for block in (layer.attention.output, layer.output)
    ]
    sums: dict[nn.Module, Tensor] = {}

    def record_sum(layer: nn.Module, _: nn.Module, inputs: tuple[Tensor]) -> None:
        sums[layer] = inputs[0]

    hooks = [
        block.LayerNorm.register_forward_pre_hook(partial(record_sum, block.dense))
        for block in blocks
    ]
    gradients = defaultdict(list)
    importance = probe.new_zeros(len(blocks), probe.shape[1])
    for input_ids, mask in batches:
        with torch.enable_grad():
            states = encoder.requires_grad_()(input_ids, attention_mask=mask)[0]
            # Between the mean, which would favor short comments, and the sum.
            outputs = (states @ probe.T * mask[..., None]).sum(1) / mask.sum(1, True).sqrt()
            # With random signs, the squared gradient adds up those of the probe's outputs.
            total = (outputs * torch.randn_like(outputs).sign()).sum()
            batch_gradients = torch.autograd.grad(total, list(sums.values()))
        for index, (layer, gradient) in enumerate(zip(sums, batch_gradients, strict=True)):
            gradients[layer].append(gradient[mask.bool()])
            values = sums[layer][mask.bool()]
            importance[index] += (gradients[layer][-1] * (values - values.mean(0))).square().sum(0)
    for hook in hooks:
        hook.remove()
    return (
        {layer: torch.cat(parts) for layer, parts in gradients.items()},
        nn.functional.normalize(importance, p=1).sum(0),
    )


def _weigh_tokens(gradients: Tensor) -> Tensor:
    norms = gradients.norm(dim=1) + 1e-12
    return nn.functional.normalize(norms + norms.mean() / 2, p=1, dim=0, eps=0)


def _select_largest(values: Tensor, index_count: int) -> Tensor:
    return values.topk(index_count).indices.sort().values


def _fit_layer_norm(layer: nn.LayerNorm, inputs: Tensor, expected: Tensor) -> None:
    normalized = layer_norm(inputs, layer.normalized_shape, eps=layer.eps)
    centered = normalized - normalized.mean(0)
    layer.weight.copy_((centered * expected).sum(0) / centered.square().sum(0))
    layer.bias.copy_(expected.mean(0) - layer.weight * normalized.mean(0))
