"""The Trainer loop that teachers and students share, over batches of similar length."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

BATCHES_PER_BUCKET = 64
CHECKPOINT_STEPS = 200


def shuffle_rows(rows: NDArray, epochs: float, seed: int) -> NDArray:
    """Return `epochs` permutations of `rows`, of which the last may be partial."""
    generator = np.random.default_rng(seed)
    order = np.concatenate([generator.permutation(rows) for _ in range(int(np.ceil(epochs)))])
    return order[: int(epochs * len(rows))]


def sample_batches(
    rows: NDArray, lengths: NDArray, epochs: float, batch_size: int, seed: int
) -> list[NDArray]:
    """Shuffle rows into batches whose texts need little padding.

    Args:
        rows: The corpus rows of one epoch; a row may be repeated.
        lengths: The text length of every corpus row.
        epochs: How many times to use `rows`.
        batch_size: Rows per batch.
        seed: Seeds the shuffle.

    Returns:
        The batches of the whole run.
    """
    order = shuffle_rows(rows, epochs, seed)
    bucket_size = BATCHES_PER_BUCKET * batch_size
    batches = []
    for start in range(0, len(order), bucket_size):
        bucket = order[start : start + bucket_size]
        bucket = bucket[np.argsort(lengths[bucket], kind="stable")]
        batches += [bucket[i : i + batch_size] for i in range(0, len(bucket), batch_size)]
    return batches


def optimize_model(
    model: nn.Module,
    batches: Sequence[NDArray],
    collate: Callable[[NDArray], dict[str, Tensor]],
    checkpoint_directory: Path,
    **trainer_arguments: Any,
) -> None:
    """Run one pass over `batches`, resuming from the last checkpoint if there is one.

    Args:
        model: A module whose `forward` returns {"loss": ...}.
        batches: The corpus rows of each step.
        collate: Builds the arguments of `forward` from one batch.
        checkpoint_directory: Where checkpoints are kept.
        **trainer_arguments: Fields of `TrainingArguments`.
    """
    has_gpu = torch.cuda.is_available()
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles a kernel for each new shape
    defaults: dict[str, Any] = {
        "per_device_train_batch_size": 1,  # an item is already a batch
        "num_train_epochs": 1,
        "warmup_steps": 0.06,
        "weight_decay": 0.01,
        "bf16": has_gpu,
        "use_cpu": not has_gpu,
        "dataloader_num_workers": 3 * has_gpu,
        "dataloader_pin_memory": has_gpu,
        "save_steps": CHECKPOINT_STEPS,
        "save_total_limit": 1,
        "logging_steps": 0.05,
        "logging_nan_inf_filter": False,  # it would synchronize with the GPU at every step
        "disable_tqdm": True,
        "remove_unused_columns": False,
        "report_to": "none",
    }
    arguments = TrainingArguments(str(checkpoint_directory), **defaults | trainer_arguments)
    dataset: Any = batches
    trainer = Trainer(model, arguments, _SingleItemCollator(collate), dataset)
    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(checkpoint_directory))


def compute_masked_mean(losses: Tensor, targets: Tensor) -> Tensor:
    """Average `losses` over the positions whose target isn't NaN."""
    is_known = ~targets.isnan()
    return (losses * is_known).sum() / is_known.sum().clamp(min=1)


class _SingleItemCollator:
    """A class, since a data loader's workers can't unpickle a lambda."""

    def __init__(self, collate: Callable[[NDArray], dict[str, Tensor]]) -> None:
        self.collate = collate

    def __call__(self, items: list[NDArray]) -> dict[str, Tensor]:
        return self.collate(items[0])
