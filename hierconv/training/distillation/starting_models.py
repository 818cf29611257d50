"""What a teacher or a student starts from: a pretrained encoder, or a forecaster's directory."""

import logging
from pathlib import Path
from typing import Any

from hierconv.models.errors import InputError
from hierconv.persistence.directories import read_json_record
from hierconv.persistence.encoders import load_encoder, load_encoder_config, load_tokenizer
from hierconv.persistence.loading import load_model
from hierconv.training.distillation.pruning import PRUNABLE_MODEL_TYPES
from hierconv.training.distillation.reference import Reference, build_reference, has_student_head

logger = logging.getLogger(__name__)


def is_forecaster(name: str) -> bool:
    """Return whether `name` is the directory of a hierarchical forecaster."""
    return _read_config(name).get("model_type") == "hierconv"


def validate_student(name: str) -> None:
    """Raise an `InputError` unless the encoder of `name` can be pruned."""
    if is_forecaster(name):
        model_type = _read_config(name)["encoder_config"]["model_type"]
    else:
        model_type = load_encoder_config(name).model_type
    if model_type not in PRUNABLE_MODEL_TYPES:
        raise InputError(f"--student must have a BERT or RoBERTa encoder, not {model_type}")


def get_encoder_name(name: str) -> str:
    """Return the pretrained encoder that `name` is or, as a forecaster, started from."""
    if not is_forecaster(name):
        return name
    return _read_config(name).get("encoder_name") or Path(name).name


def load_starting_encoder(name: str, layer_count: int | None = None) -> tuple[Any, Any]:
    """Return the encoder of `name` with at most `layer_count` layers, and its tokenizer."""
    if not is_forecaster(name):
        return load_encoder(name, load_encoder_config(name, layer_count)), load_tokenizer(name)
    model: Any = load_model(name, "float32")
    encoder = model.comment_encoder
    encoder.encoder.layer = encoder.encoder.layer[:layer_count]
    encoder.config.num_hidden_layers = len(encoder.encoder.layer)
    return encoder, model.processor.tokenizer


def load_reference(name: str, tokenizer: Any) -> Reference | None:
    """Return `name` as the reference of a student with `tokenizer`, if it can be one."""
    model = load_model(name, "float32") if is_forecaster(name) else None
    if model is not None and has_student_head(model.config):
        return build_reference(model, tokenizer)
    logger.info("the student takes only the encoder of %s, and retains no forecasts", name)
    return None


def _read_config(name: str) -> dict[str, Any]:
    return read_json_record(Path(name, "config.json"))
