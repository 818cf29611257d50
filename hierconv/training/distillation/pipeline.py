"""Runs the stages of a distillation in order, and skips those whose result is stored."""

import hashlib
import json
import logging
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hierconv.dataset_scripts.splits import TEST_FOLDS, assign_split
from hierconv.models.conversation import Conversation
from hierconv.models.errors import InputError
from hierconv.models.modeling_hierconv import HierConvModel
from hierconv.persistence.directories import SUMMARY_NAME, WEIGHTS_NAME, read_json_record
from hierconv.persistence.filesystem import atomic_directory, atomic_write, ensure_empty_directory
from hierconv.persistence.onnx_export import export_onnx
from hierconv.persistence.packed import pack_model
from hierconv.readers import read
from hierconv.training.distillation.arguments import DistillationArguments
from hierconv.training.distillation.assembly import assemble_forecaster, calibrate_forecaster
from hierconv.training.distillation.augmentation import Augmenter
from hierconv.training.distillation.corpus import WRITTEN_REPEATS, build_corpus
from hierconv.training.distillation.starting_models import (
    get_encoder_name,
    is_forecaster,
    load_reference,
    load_starting_encoder,
    validate_student,
)
from hierconv.training.distillation.student import StudentCollator, prepare_encoder, train_student
from hierconv.training.distillation.targets import build_student_targets, select_labeled_rows
from hierconv.training.distillation.teacher import label_with_teacher
from hierconv.training.distillation.vocabulary import (
    adapt_byte_level_vocabulary,
    shrink_identity_embeddings,
)
from hierconv.training.fingerprints import save_fingerprints
from hierconv.training.labeled_data import fingerprint_conversations, read_labeled_conversations
from hierconv.training.ratings import read_ratings
from hierconv.training.trainer import compute_validation_metrics

logger = logging.getLogger(__name__)

# For data that name no platform, by the start of the dataset's or the file's name.
PLATFORM_BY_NAME = {
    "wtp": "wikipedia",
    "wikidisputes": "wikipedia",
    "cmv": "reddit",
    "github": "github",
}

MIN_FOLD_COUNT = 3
BOUNDS_NAME = "activation_bounds.json"

Sources = Mapping[str, list[Conversation]]


def distill(arguments: DistillationArguments) -> dict[str, Any]:
    """Train teachers and a student, and write OUTPUT_DIR/model and OUTPUT_DIR/packed.

    Args:
        arguments: The data and the settings.

    Returns:
        The content of the model's training_summary.json.

    Raises:
        InputError: The data are invalid, or the output directory holds another run.
    """
    sources = {
        name: read_with_platform(name)
        for name in arguments.dataset + arguments.unmatched_dataset + arguments.extra_dataset
    }
    ratings = read_ratings(arguments.training_data / "ratings.tsv")
    frames = json.loads((arguments.training_data / "frames.json").read_bytes())
    validate_student(arguments.student)
    run_directory = _open_run_directory(arguments, sources)

    def write_corpus(directory: Path) -> None:
        table = build_corpus(
            {name: sources[name] for name in arguments.dataset + arguments.unmatched_dataset},
            {name: sources[name] for name in arguments.extra_dataset},
            read(arguments.unlabeled, ignore_labels=True),
            [Path(name) for name in arguments.abuse_labels],
            arguments.training_data / "written_comments.jsonl",
            ratings,
            max(arguments.teacher_count, MIN_FOLD_COUNT),
        )
        pq.write_table(table, directory / "corpus.parquet")

    with redirect_stdout(sys.stderr):  # the Trainer logs to stdout
        corpus = read_corpus(_run_stage(run_directory / "corpus", write_corpus) / "corpus.parquet")
        if folds := range(arguments.teacher_count):
            predictions = np.stack([_label_corpus(arguments, corpus, fold) for fold in folds])
            targets = build_student_targets(corpus, predictions)
        else:
            logger.info("without teachers, only the rated and labelled comments are trained on")
            corpus, targets = select_labeled_rows(corpus)

        rows = np.repeat(np.arange(len(targets)), corpus["repeats"])
        augmenter = Augmenter(corpus["text"], targets, rows, frames)
        # The written examples correct the reference's faults, and teachers replace it.
        is_retained = ~corpus["is_written"] & (arguments.teacher_count == 0)

        def write_pruned_encoder(directory: Path) -> None:
            encoder, tokenizer = load_starting_encoder(arguments.student, arguments.student_layers)
            tokenizer = adapt_byte_level_vocabulary(encoder, tokenizer)
            shrink_identity_embeddings(encoder, tokenizer)
            encoder, bounds = prepare_encoder(
                StudentCollator(augmenter, tokenizer, is_retained),
                encoder,
                load_reference(arguments.student, tokenizer),
                arguments.hidden_size,
                arguments.intermediate_size,
            )
            encoder.save_pretrained(directory)
            tokenizer.save_pretrained(directory)
            (directory / BOUNDS_NAME).write_text(json.dumps(bounds))

        def write_model(directory: Path) -> None:
            pruned_directory = _run_stage(run_directory / "pruned", write_pruned_encoder)
            encoder, tokenizer = load_starting_encoder(str(pruned_directory))
            bounds = read_json_record(pruned_directory / BOUNDS_NAME)
            student = train_student(
                StudentCollator(augmenter, tokenizer, is_retained),
                encoder,
                load_reference(arguments.student, tokenizer),
                bounds,
                arguments.student_epochs,
                arguments.batch_size,
                run_directory / "checkpoints/student",
                learning_rate=arguments.learning_rate,
            )
            encoder.config.name_or_path = encoder_name = get_encoder_name(arguments.student)
            model = assemble_forecaster(student, bounds, tokenizer, encoder_name)
            save_distilled_model(model, arguments, sources, corpus, directory)

        model_directory = _run_stage(run_directory / "model", write_model)
    if not (run_directory / "packed").exists():
        pack_model(model_directory, run_directory / "packed")
    shutil.rmtree(run_directory / "checkpoints", ignore_errors=True)
    return read_json_record(model_directory / SUMMARY_NAME)


def infer_platform(source: str) -> str | None:
    """Return the platform that a dataset's or a file's name shows, if any."""
    name = Path(source).name
    return next((value for key, value in PLATFORM_BY_NAME.items() if name.startswith(key)), None)


def read_with_platform(source: str) -> list[Conversation]:
    """Read a labeled source, and fill in the platform that its name shows."""
    default = infer_platform(source)
    conversations = read_labeled_conversations(source, {})
    return [replace(item, platform=item.platform or default) for item in conversations]


def read_corpus(path: Path) -> dict[str, NDArray]:
    """Read the table of `build_corpus` as columns, and add "source" and "is_written"."""
    table = pq.read_table(path)
    corpus = {name: table[name].to_numpy() for name in table.column_names}
    return corpus | {
        "source": np.stack([corpus["abuse_source"], corpus["outcome_source"]], axis=1),
        "is_written": corpus["repeats"] == WRITTEN_REPEATS,
    }


def save_distilled_model(
    model: HierConvModel,
    arguments: DistillationArguments,
    sources: Sources,
    corpus: dict[str, NDArray],
    model_directory: Path,
) -> None:
    """Calibrate `model` on the validation conversations, and save it with its graphs and summary.

    Args:
        model: The result of `assemble_forecaster`.
        arguments: The run's arguments.
        sources: The labeled conversations, by the names in `arguments`.
        corpus: The columns that the student trained on.
        model_directory: An empty directory.
    """
    used = {
        name: [item for item in conversations if assign_split(item) != "test"]
        for name, conversations in sources.items()
    }
    matched, unmatched = (
        [conversation for name in names for conversation in used[name]]
        for names in (arguments.dataset, arguments.unmatched_dataset)
    )
    peaks = calibrate_forecaster(model, matched, unmatched)
    digests = {name: fingerprint_conversations(items) for name, items in sources.items()}
    starting_model = arguments.student if is_forecaster(arguments.student) else None
    inherited = read_json_record(Path(starting_model, SUMMARY_NAME)) if starting_model else {}
    held_out_folds = (inherited.get("test_folds") or []) if starting_model else TEST_FOLDS
    summary = {
        "training_conversations": sum(map(len, used.values())),
        "validation_conversations": len(matched),
        "data": inherited.get("data", {})
        | {Path(name).name: len(conversations) for name, conversations in used.items()},
        "rated_comments": int((~np.isnan(corpus["tension"])).sum()),
        "training_texts": int((corpus["repeats"] > 0).sum()),
        "teachers": [Path(arguments.teacher).name] * arguments.teacher_count,
        "digests": list(digests.values()),
        "extra_digests": list(digests.values()),  # all but the test split was trained on
        "test_folds": [fold for fold in TEST_FOLDS if fold in held_out_folds],
        "validation": compute_validation_metrics(peaks[:, None], [item.label for item in matched]),
    }
    model.save_pretrained(model_directory)
    export_onnx(model, model_directory)
    trained = [item for items in used.values() for item in items]
    save_fingerprints(model_directory, trained, [], starting_model)
    (model_directory / SUMMARY_NAME).write_text(json.dumps(summary, indent=2))
    shutil.copymode(model_directory / SUMMARY_NAME, model_directory / WEIGHTS_NAME)  # it was 0600


def _open_run_directory(arguments: DistillationArguments, sources: Sources) -> Path:
    """Record the run's settings, so that no other run resumes from its stages."""
    path = arguments.output_dir / "arguments.json"
    digests = [fingerprint_conversations(conversations) for conversations in sources.values()]
    inputs = [arguments.training_data, *map(Path, arguments.unlabeled + arguments.abuse_labels)]
    inputs += sorted(Path(arguments.student).glob("*.safetensors"))
    files = [
        file
        for root in inputs
        for file in (sorted(root.rglob("*")) if root.is_dir() else [root])
        if file.is_file()
    ]
    for file_path in files:
        with file_path.open("rb") as input_file:
            digests.append(hashlib.file_digest(input_file, "sha256").hexdigest())
    record = json.dumps(asdict(arguments) | {"output_dir": None, "digests": digests}, default=str)
    if not path.exists():
        ensure_empty_directory(arguments.output_dir)
        arguments.output_dir.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(record)
    elif path.read_text("utf-8") != record:
        raise InputError(f"{path} records other arguments or data. Name another --output_dir")
    return arguments.output_dir


def _run_stage(directory: Path, write_result: Callable[[Path], None]) -> Path:
    if not directory.exists():
        logger.info("running the stage %s", directory.name)
        with atomic_directory(directory) as staging_directory:
            write_result(staging_directory)
    return directory


def _label_corpus(
    arguments: DistillationArguments, corpus: dict[str, NDArray], fold: int
) -> NDArray:
    def write_predictions(directory: Path) -> None:
        encoder, tokenizer = load_starting_encoder(arguments.teacher)
        checkpoints = arguments.output_dir / f"checkpoints/teacher-{fold}"
        predictions = label_with_teacher(
            corpus, encoder, tokenizer, fold, arguments.teacher_epochs, checkpoints
        )
        np.save(directory / "predictions.npy", predictions)

    directory = _run_stage(arguments.output_dir / f"teacher-{fold}", write_predictions)
    return np.load(directory / "predictions.npy")
