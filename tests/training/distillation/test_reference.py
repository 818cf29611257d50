import copy

import pytest
import torch
from pytest import approx

from hierconv.training.distillation.assembly import assemble_forecaster
from hierconv.training.distillation.reference import (
    LOG_ODDS_PER_TENSION,
    build_reference,
    has_student_head,
)
from hierconv.training.distillation.student import Student

THREAD = ["thanks", "your edit is wrong", "i agree", "stupid", "the page is fine"] * 2


@pytest.fixture
def forecaster(make_model):
    model = make_model(num_hidden_layers=0, context_window=6, recency_decay=0.5)
    with torch.no_grad():
        model.conversation_encoder.center.normal_()
        model.conversation_encoder.scale.uniform_(0.5, 2)
        model.conversation_encoder.projection.bias.normal_()
        model.derailment_head.bias.normal_()
    return model


@pytest.fixture
def student(forecaster):
    encoder = copy.deepcopy(forecaster.comment_encoder)
    student = Student(encoder, build_reference(forecaster, forecaster.processor.tokenizer))
    student.initialize_heads([build_batch(forecaster)])
    return student.eval()


def build_batch(forecaster):
    tokens = forecaster.processor.tokenizer(THREAD, padding=True, return_tensors="pt")
    return {
        "input_ids": tokens["input_ids"],
        "attention_mask": tokens["attention_mask"],
        "comment_rows": torch.arange(len(THREAD)),
        "targets": torch.full((len(THREAD), 4), torch.nan),
        "is_retained": torch.arange(len(THREAD)) % 3 > 0,
    }


def test_untrained_student_has_the_log_odds_of_its_reference(forecaster, student):
    model = assemble_forecaster(student, {}, forecaster.processor.tokenizer, "tiny")
    actual, expected = (
        torch.tensor(m.forecast(THREAD).scores).logit() for m in (model, forecaster)
    )
    assert (LOG_ODDS_PER_TENSION * actual).tolist() == approx(expected.tolist(), abs=1e-3)


def test_loss_measures_deviation_on_retained_windows_only(forecaster, student):
    batch = build_batch(forecaster)
    assert student(**batch)["loss"].item() == approx(0, abs=1e-6)
    with torch.no_grad():
        student.signal_head.weight.zero_()
        student.reference.weight.zero_()
        student.encoder.encoder.layer[-1].output.LayerNorm.bias += 1
    assert student(**batch)["loss"] > 0.1
    assert student(**batch | {"is_retained": torch.zeros(len(THREAD)).bool()})["loss"] == 0


def test_forecaster_with_transformer_layers_is_no_reference(forecaster, make_model):
    assert has_student_head(forecaster.config)
    assert not has_student_head(make_model(context_window=6, recency_decay=0.5).config)


def test_reference_head_does_not_apply_to_a_shallower_student(student):
    assert student.reference.has_shape_of(student.encoder)
    student.encoder.config.num_hidden_layers -= 1
    assert not student.reference.has_shape_of(student.encoder)
