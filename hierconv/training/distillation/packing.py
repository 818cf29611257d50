"""Encodes windows of any lengths without padding, by packing several into each row."""

from typing import Any

import torch
from torch import Tensor


def encode_packed_tokens(encoder: Any, input_ids: Tensor, attention_mask: Tensor) -> list[Tensor]:
    """Run a BERT or RoBERTa encoder on packed rows, in which a window attends only to itself.

    Args:
        encoder: The encoder.
        input_ids: [windows, tokens], padded on the right.
        attention_mask: [windows, tokens], 0 on padding.

    Returns:
        Each layer's float32 outputs [unpadded tokens, hidden size], window after window.
    """
    width = input_ids.shape[1]
    starts, row_count = _assign_starts(attention_mask.sum(1).tolist(), width)
    windows, positions = attention_mask.nonzero(as_tuple=True)
    slots = input_ids.new_tensor(starts)[windows] + positions

    def pack_values(values: Tensor, fill_value: int) -> Tensor:
        packed = values.new_full((row_count * width,), fill_value)
        return packed.index_copy(0, slots, values).view(row_count, width)

    packed_windows = pack_values(windows, -1)
    first_position = count_unused_positions(encoder.config)
    outputs = encoder(
        pack_values(input_ids[windows, positions], 0),
        attention_mask=packed_windows[:, None, :, None] == packed_windows[:, None, None, :],
        position_ids=pack_values(positions, 0) + first_position,
        output_hidden_states=True,
    )
    return [states.flatten(0, 1)[slots].float() for states in outputs.hidden_states[1:]]


def average_tokens(states: Tensor, attention_mask: Tensor) -> Tensor:
    """Return each window's mean of `states`, which is one layer of `encode_packed_tokens`."""
    sums = states.new_zeros(len(attention_mask), states.shape[1])
    return sums.index_add(0, attention_mask.nonzero()[:, 0], states) / attention_mask.sum(1, True)


def count_unused_positions(config: Any) -> int:
    """Return the position id of a first token. RoBERTa's positions start after its padding id."""
    return config.pad_token_id + 1 if config.model_type == "roberta" else 0


def _assign_starts(lengths: list[int], width: int) -> tuple[list[int], int]:
    """Pack by first fit, longest first. Return each window's flat offset, and the row count."""
    starts, used = [0] * len(lengths), [0] * len(lengths)
    for index in torch.tensor(lengths).argsort(descending=True, stable=True).tolist():
        row = next(row for row, count in enumerate(used) if count + lengths[index] <= width)
        starts[index] = row * width + used[row]
        used[row] += lengths[index]
    return starts, sum(map(bool, used))
