"""The pruned encoder, which learns its targets under 8-bit constraints."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, smooth_l1_loss
from torch.nn.utils.rnn import pad_sequence

from hierconv.models.modeling_windows import WindowPooling
from hierconv.models.quantization import clamp_linear_inputs, round_weights
from hierconv.models.windows import split_into_windows
from hierconv.training.distillation.augmentation import Augmenter
from hierconv.training.distillation.optimization import (
    compute_masked_mean,
    optimize_model,
    sample_batches,
    shuffle_rows,
)
from hierconv.training.distillation.packing import average_tokens, encode_packed_tokens
from hierconv.training.distillation.pruning import prune_encoder
from hierconv.training.distillation.reference import Reference
from hierconv.training.distillation.vocabulary import coarsen_embeddings
from hierconv.training.distillation.whitening import whiten_updates

FORECAST_SIGNALS = ("tension", "outcome", "reply_tension")
SIGNAL_WEIGHTS = (1.0, 0.5, 0.3)
WINDOW_TOKENS = 128
PRUNING_COMMENTS = 1400
HEAD_FITTING_COMMENTS = 1600
WHITENING_BATCH_STRIDE = 4  # whitening needs fewer comments than the heads do
FROZEN_LAYER_FRACTION = 0.4  # the lowest layers, whose updates are mostly noise


class Student(nn.Module):
    """The comment-level part of a `HierConvModel`, with an output for each forecast signal."""

    def __init__(self, encoder: Any, reference: Reference | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        self.reference = reference  # not a module, so checkpoints omit it
        self.pooling = WindowPooling(encoder.config.hidden_size)
        self.signal_head = nn.Linear(encoder.config.hidden_size, len(FORECAST_SIGNALS))

    @torch.no_grad()
    def initialize_heads(self, batches: Iterable[dict[str, Tensor]]) -> None:
        """Fit the tension and abuse heads by ridge regression, which shortens training."""
        vectors, targets = [], []
        for batch in batches:
            mask = batch["attention_mask"]
            states = encode_packed_tokens(self.encoder, batch["input_ids"], mask)[-1]
            vectors.append(average_tokens(states, mask))
            targets.append(batch["targets"])
        features = torch.cat(vectors).numpy()
        for head, column in ((self.signal_head, 0), (self.pooling.abuse_head, -1)):
            expected = torch.cat(targets)[:, column].numpy()
            if (is_known := ~np.isnan(expected)).any():
                ridge = Ridge(2 * is_known.sum() * features.var(0).mean())
                ridge.fit(features[is_known], expected[is_known])
                head.weight[0], head.bias[0] = torch.tensor(ridge.coef_), float(ridge.intercept_)
        self.pooling.gate.weight.zero_()
        if self.reference and self.reference.has_shape_of(self.encoder):
            self.signal_head.weight[0] = self.reference.weight
            self.signal_head.bias[0] = self.reference.bias

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        comment_rows: Tensor,
        targets: Tensor,
        is_retained: Tensor,
    ) -> dict[str, Tensor]:
        """Compute the loss and the outputs.

        Args:
            input_ids: [windows, tokens].
            attention_mask: [windows, tokens], 0 on padding.
            comment_rows: [windows], the first row of each window's comment.
            targets: [windows, outputs], NaN where unknown.
            is_retained: [windows], whether the reference's outputs are targets too.

        Returns:
            "loss", and "outputs" [windows, outputs].
        """
        layers = encode_packed_tokens(self.encoder, input_ids, attention_mask)
        windows = average_tokens(layers[-1], attention_mask)
        with torch.autocast(windows.device.type, enabled=False):
            vectors, abuse = self.pooling(windows, comment_rows)
            signals, window_tensions = self.signal_head(vectors), self.signal_head(windows)[:, 0]
        filled = targets.nan_to_num()
        # With a squared error, the few insults would outweigh the grades of ordinary disagreement.
        errors = 2 * smooth_l1_loss(signals, filled[:, :-1], reduction="none")
        abuse_losses = binary_cross_entropy_with_logits(
            abuse, filled[:, -1].sigmoid(), reduction="none"
        ) + 0.1 * smooth_l1_loss(abuse, filled[:, -1], reduction="none")
        loss = compute_masked_mean(abuse_losses, targets[:, -1])
        for column, weight in enumerate(SIGNAL_WEIGHTS):
            loss = loss + weight * compute_masked_mean(errors[:, column], targets[:, column])
        if self.reference and is_retained.any():
            tokens = is_retained.repeat_interleave(attention_mask.sum(1))
            loss = loss + self.reference.compute_loss(
                input_ids[is_retained],
                attention_mask[is_retained],
                window_tensions[is_retained],
                [states[tokens] for states in layers],
            )
        return {"loss": loss, "outputs": torch.cat([signals, abuse[:, None]], dim=1)}


@dataclass
class StudentCollator:
    """Augments corpus rows, and splits them into windows."""

    augmenter: Augmenter
    tokenizer: Any
    is_retained: NDArray  # by corpus row: whether a reference's outputs are targets

    @cached_property
    def lengths(self) -> NDArray:
        """The length of each corpus row's text."""
        return np.array([len(text) for text in self.augmenter.texts])

    def sample_inputs(self, comment_count: int) -> list[dict[str, Tensor]]:
        """Return small batches of up to `comment_count` random rows, the same at each call."""
        rows = np.random.default_rng(0).permutation(self.augmenter.rows)[:comment_count]
        return [self(batch) for batch in sample_batches(rows, self.lengths, 1, 16, seed=0)]

    def __call__(self, rows: NDArray) -> dict[str, Tensor]:
        """Return the arguments of `Student.forward` for a variant of each row."""
        generator = random.Random(rows.tobytes())  # the same after a resume
        texts, targets = zip(*(self.augmenter.augment(row, generator) for row in rows), strict=True)
        windows: list[list[int]] = []
        comment_rows: list[int] = []
        for token_ids in self.tokenizer(list(texts), verbose=False)["input_ids"]:
            parts = split_into_windows(token_ids, WINDOW_TOKENS)
            comment_rows += [len(windows)] * len(parts)
            windows += parts
        first_rows, window_counts = np.unique(comment_rows, return_counts=True)
        window_targets = np.full((len(windows), len(targets[0])), np.nan, dtype=np.float32)
        window_targets[first_rows] = targets
        ids = pad_sequence([torch.tensor(window) for window in windows], True, padding_value=-1)
        return {
            "input_ids": ids.where(ids >= 0, self.tokenizer.pad_token_id),
            "attention_mask": (ids >= 0).long(),
            "comment_rows": torch.tensor(comment_rows),
            "targets": torch.from_numpy(window_targets),
            "is_retained": torch.from_numpy(self.is_retained[rows].repeat(window_counts)),
        }


def prepare_encoder(
    collator: StudentCollator,
    encoder: Any,
    reference: Reference | None,
    hidden_size: int,
    intermediate_size: int,
) -> tuple[Any, dict[str, float]]:
    """Return `prune_encoder` of a sample of the corpus, with a probe for tension and abuse."""
    torch.manual_seed(0)
    batches = collator.sample_inputs(PRUNING_COMMENTS)
    student = Student(encoder.eval(), reference)
    student.initialize_heads(batches)
    heads = (student.signal_head.weight[:1], student.pooling.abuse_head.weight)
    probe, tokens = normalize(torch.cat(heads)), _select_tokens(batches)
    return prune_encoder(encoder, tokens, probe, hidden_size, intermediate_size)


def train_student(
    collator: StudentCollator,
    encoder: Any,
    reference: Reference | None,
    bounds: Mapping[str, float],
    epochs: float,
    batch_size: int,
    checkpoint_directory: Path,
    **trainer_arguments: Any,
) -> Student:
    """Train a pruned encoder and new heads.

    Args:
        collator: It has the texts, their targets and the rows of an epoch.
        encoder: The encoder from `prepare_encoder`.
        reference: The forecaster whose outputs the student retains, if any.
        bounds: The encoder's layers' input bounds.
        epochs: Passes over the rows.
        batch_size: Comments per step.
        checkpoint_directory: Where training is resumed from.
        **trainer_arguments: Fields of `TrainingArguments`.

    Returns:
        The student in evaluation mode, with its weights on the integer grid.
    """
    torch.manual_seed(0)
    clamp_linear_inputs(encoder, bounds)
    # Frozen embeddings keep identity terms together, and an unseen word near its synonyms.
    encoder.embeddings.requires_grad_(False)
    coarsen_embeddings(encoder, collator.tokenizer, collator.augmenter.texts.tolist())
    layers = encoder.encoder.layer
    layers[: int(FROZEN_LAYER_FRACTION * len(layers))].requires_grad_(False)
    student, sample = Student(encoder, reference), collator.sample_inputs(HEAD_FITTING_COMMENTS)
    student.initialize_heads(sample)
    order = shuffle_rows(collator.augmenter.rows, epochs, seed=0)
    batches = np.split(order, range(batch_size, len(order), batch_size))
    with whiten_updates(encoder, _select_tokens(sample[::WHITENING_BATCH_STRIDE])):
        optimize_model(student, batches, collator, checkpoint_directory, **trainer_arguments)
    round_weights(encoder)
    return student.eval()


def _select_tokens(batches: Iterable[dict[str, Tensor]]) -> list[tuple[Tensor, Tensor]]:
    return [(batch["input_ids"], batch["attention_mask"]) for batch in batches]
