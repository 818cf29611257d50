"""The forecaster that a student starts from, as a frozen reference whose outputs it retains."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from hierconv.models.identities import IDENTITY_TERMS, mask_identities
from hierconv.training.distillation.packing import average_tokens, encode_packed_tokens
from hierconv.training.distillation.vocabulary import find_term_ids
from hierconv.training.ratings import EVEN_ODDS_LEVEL, LEVEL_MEAN, LEVEL_STD, LOG_ODDS_PER_LEVEL

CONTEXT_WINDOW = 6
RECENCY_DECAY = 0.5
# Relative to the loss on the ratings.
TENSION_WEIGHT = 6.0
HIDDEN_STATE_WEIGHT = 5.0
LOG_ODDS_PER_TENSION = LOG_ODDS_PER_LEVEL * LEVEL_STD
EVEN_ODDS_TENSION = (EVEN_ODDS_LEVEL - LEVEL_MEAN) / LEVEL_STD


@dataclass
class Reference:
    """A forecaster in the student's terms.

    Its log-odds are `LOG_ODDS_PER_TENSION` times the sum of a length bias and the comments'
    decayed tensions.

    Attributes:
        encoder: Its comment encoder.
        token_ids: [student's vocabulary], the token that it reads for each of the student's.
        weight: [hidden size]. With `bias`, it maps a mean state to a tension.
        bias: See `weight`.
        length_biases: [CONTEXT_WINDOW + 1], by the number of comments in the context.
    """

    encoder: Any
    token_ids: Tensor
    weight: Tensor
    bias: float
    length_biases: Tensor

    def has_shape_of(self, encoder: Any) -> bool:
        """Return whether `weight` applies to the last states of a pruned `encoder`."""
        names = ("hidden_size", "num_hidden_layers")
        return all(getattr(encoder.config, n) == getattr(self.encoder.config, n) for n in names)

    def compute_loss(
        self, input_ids: Tensor, attention_mask: Tensor, tensions: Tensor, layers: list[Tensor]
    ) -> Tensor:
        """Measure a student's deviation on some windows.

        Args:
            input_ids: [windows, tokens], in the student's vocabulary.
            attention_mask: [windows, tokens], 0 on padding.
            tensions: [windows], the student's.
            layers: The student's `encode_packed_tokens`.

        Returns:
            The squared error of the tensions and, if the encoders are equally wide, of the states.
        """
        device = input_ids.device
        with torch.no_grad():
            expected_layers = encode_packed_tokens(
                self.encoder.to(device), self.token_ids.to(device)[input_ids], attention_mask
            )
        vectors = average_tokens(expected_layers[-1], attention_mask)
        expected_tensions = (vectors * self.weight.to(device)).sum(1) + self.bias
        loss = TENSION_WEIGHT * mse_loss(tensions, expected_tensions)
        if layers[0].shape == expected_layers[0].shape:
            # A scalar for each window is too little supervision to undo the pruning's errors.
            errors = [
                ((actual - expected).square().mean(0) / (expected.var(0) + 1e-6)).mean()
                for actual, expected in zip(layers, expected_layers, strict=False)
                if actual.requires_grad
            ]
            loss = loss + HIDDEN_STATE_WEIGHT * torch.stack(errors).mean()
        return loss


def has_student_head(config: Any) -> bool:
    """Return whether a hierarchical forecaster combines its comments as a student does."""
    head = (config.pooling, config.num_hidden_layers, config.context_window, config.recency_decay)
    return head == ("mean", 0, CONTEXT_WINDOW, RECENCY_DECAY)


@torch.no_grad()
def build_reference(model: Any, tokenizer: Any) -> Reference:
    """Convert `model`, which `has_student_head`, for a student that uses `tokenizer`."""
    conversation_encoder, head = model.conversation_encoder, model.derailment_head
    direction = (head.weight[1] - head.weight[0]) / LOG_ODDS_PER_TENSION
    weight = direction @ conversation_encoder.projection.weight / conversation_encoder.scale
    bias = direction @ conversation_encoder.projection.bias - weight @ conversation_encoder.center
    length_biases = conversation_encoder.cls_by_length.weight @ direction
    length_biases += (head.bias[1] - head.bias[0]) / LOG_ODDS_PER_TENSION
    # This puts the tensions on the ratings' scale, and changes no forecast.
    shift = length_biases[-1] + EVEN_ODDS_TENSION
    total_weights = 1 - RECENCY_DECAY ** torch.arange(CONTEXT_WINDOW + 1)
    return Reference(
        model.comment_encoder.requires_grad_(False),
        _map_token_ids(tokenizer, model.processor),
        weight,
        float(bias + shift),
        length_biases - shift * total_weights,
    )


def _map_token_ids(tokenizer: Any, processor: Any) -> Tensor:
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    token_ids = torch.tensor(processor.tokenizer.convert_tokens_to_ids(tokens))
    for text, token_id in find_term_ids(tokenizer, IDENTITY_TERMS).items():
        model_text = mask_identities(text) if processor.hide_identities else text
        token_ids[token_id] = processor.tokenizer.encode(model_text, add_special_tokens=False)[0]
    return token_ids
