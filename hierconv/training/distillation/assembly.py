"""Builds a `HierConvModel` around a student, and fits its few conversation-level parameters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hierconv.metrics import fit_threshold
from hierconv.models.configuration_hierconv import HierConvConfig
from hierconv.models.conversation import Conversation
from hierconv.models.modeling_hierconv import HierConvModel
from hierconv.models.processing_hierconv import HierConvProcessor
from hierconv.training.calibration import fit_platt_scaling
from hierconv.training.distillation.reference import CONTEXT_WINDOW, RECENCY_DECAY
from hierconv.training.distillation.student import FORECAST_SIGNALS, WINDOW_TOKENS, Student
from hierconv.training.post_training import apply_platt_scaling, rescale_scores
from hierconv.training.threshold_schedule import fit_abuse_threshold, fit_threshold_schedule

SIGNAL_MIX = (1.0, 0.0, 0.0)  # of FORECAST_SIGNALS: the last two are only auxiliary objectives


def assemble_forecaster(
    student: Student, bounds: dict[str, float], tokenizer: Any, encoder_name: str
) -> HierConvModel:
    """Copy a student into a model whose log-odds are a decayed sum of its comments' signals.

    Args:
        student: The trained student.
        bounds: Its layers' input bounds.
        tokenizer: Its tokenizer.
        encoder_name: The pretrained model that it started from.

    Returns:
        The model in evaluation mode, not yet calibrated.
    """
    config = HierConvConfig(
        encoder_config=student.encoder.config,
        encoder_name=encoder_name,
        pooling="mean",
        has_abuse_head=True,
        activation_bounds=bounds,
        english_only=True,
        context_window=CONTEXT_WINDOW,
        recency_decay=RECENCY_DECAY,
        hidden_size=len(FORECAST_SIGNALS),
        num_hidden_layers=0,
        alpha=0.0,
        supervised_prefixes="last",
        peak_weight=0.5,
    )
    model: Any = HierConvModel(config)
    model.processor = HierConvProcessor(
        tokenizer, WINDOW_TOKENS, context_window=CONTEXT_WINDOW, text_version=2
    )
    model.comment_encoder.load_state_dict(student.encoder.state_dict())
    model.window_pooling.load_state_dict(student.pooling.state_dict())
    model.conversation_encoder.projection.load_state_dict(student.signal_head.state_dict())
    with torch.no_grad():
        length_biases = model.conversation_encoder.cls_by_length.weight.zero_()
        if student.reference:
            length_biases[:, 0] = student.reference.length_biases
        model.derailment_head.bias.zero_()
        model.derailment_head.weight.zero_()[1] = torch.tensor(SIGNAL_MIX)
    return model.eval()


def calibrate_forecaster(
    model: HierConvModel, matched: Sequence[Conversation], unmatched: Sequence[Conversation]
) -> NDArray:
    """Scale the scores, and fit the operating points and the threshold schedule, in place.

    Args:
        model: The result of `assemble_forecaster`.
        matched: Validation conversations whose two labels are alike in topic and length.
        unmatched: Others, which inform only the schedule.

    Returns:
        The highest score of each matched conversation.
    """
    conversations = [*matched, *unmatched]
    forecasts = list(model.forecast_many(conversations))
    labels = np.array([conversation.label for conversation in matched])
    peaks = np.array([max(forecast.scores) for forecast in forecasts[: len(matched)]])
    slope, offset = fit_platt_scaling(peaks, labels)
    apply_platt_scaling(model, slope, offset)
    model.config.abuse_threshold = fit_abuse_threshold(conversations, forecasts)
    forecasts = [
        replace(
            forecast,
            scores=rescale_scores(forecast.scores, slope, offset).tolist(),
            abuse_threshold=model.config.abuse_threshold,
        )
        for forecast in forecasts
    ]
    peaks = rescale_scores(peaks, slope, offset)
    is_matched = [row < len(matched) for row in range(len(conversations))]
    config = model.config
    config.threshold, config.threshold_schedule = fit_threshold_schedule(
        conversations, forecasts, is_matched
    )
    balanced_threshold = fit_threshold(list(peaks[:, None]), list(labels))
    config.operating_points = {"balanced": balanced_threshold, "cautious": config.threshold}
    return peaks
