"""The arguments of `hierconv distill`."""

# ruff: noqa: RUF009 (the calls return dataclass fields)

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierconv.models.errors import InputError


def _define_list_field(help_text: str) -> Any:
    return field(default_factory=list, metadata={"help": help_text})


def _define_field(default: Any, help_text: str) -> Any:
    return field(default=default, metadata={"help": help_text})


@dataclass
class DistillationArguments:
    """Everything that a distillation run depends on."""

    dataset: list[str] = field(
        metadata={"help": "labelled files or dataset names with matched labels; they validate"}
    )
    unmatched_dataset: list[str] = _define_list_field(
        "labelled data that only inform the thresholds"
    )
    extra_dataset: list[str] = _define_list_field("labelled data that only train the teachers")
    unlabeled: list[str] = _define_list_field(
        "exports in any format, whose comments are rated or teacher-labelled"
    )
    abuse_labels: list[str] = _define_list_field('JSONL of comments with "text" and "label"')
    training_data: Path = _define_field(
        Path("training_data"), "the repository's training_data directory"
    )
    output_dir: Path = _define_field(Path("runs/distill"), "the same command resumes a run in it")
    teacher: str = _define_field(
        "FacebookAI/roberta-large", "the encoder that the teachers start from"
    )
    teacher_count: int = _define_field(
        0, "the size of the ensemble; with 0, the student learns the labels"
    )
    teacher_epochs: float = _define_field(2.0, "passes over the labelled comments")
    student: str = _define_field(
        "FacebookAI/roberta-base", "a BERT or RoBERTa encoder, or such a forecaster's directory"
    )
    student_layers: int = _define_field(8, "how many of its lowest layers to keep")
    hidden_size: int = _define_field(768, "how many of its channels to keep")
    intermediate_size: int = _define_field(1024, "how many feed-forward units to keep per layer")
    student_epochs: float = _define_field(0.37, "passes over the corpus")
    learning_rate: float = _define_field(6e-5, "of the student")
    batch_size: int = _define_field(48, "of the student, in comments")

    def __post_init__(self) -> None:
        sizes = ("student_layers", "hidden_size", "intermediate_size", "batch_size")
        for name in (*sizes, "student_epochs"):
            if (value := getattr(self, name)) <= 0:
                raise InputError(f"--{name} must be positive, not {value}")
