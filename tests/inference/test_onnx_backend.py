"""ONNX Runtime against torch, on the small model."""

import json
import shutil

import numpy as np
import pytest
from pytest import approx

import hierconv
from hierconv.persistence.directories import SMALL_MODEL_DIRECTORY

LONG_COMMENT = "The archive lists both dates, and the second is better sourced. " * 30
THREADS = [
    ["I reverted it.", "", "Did you even read it?", "> get lost, fool\n\nlol", LONG_COMMENT],
    ["idiot " * 200, "a", "🙂", "!" * 300, "0123456789 " * 40, "[SEP] [CLS]"],
    [""],
]

WITHOUT_THE_EXTRAS = """
import json, sys
for name in "torch transformers onnx safetensors scipy sklearn datasets pooch".split():
    sys.modules[name] = None  # any import of it fails
from hierconv.cli import main
print([main(arguments) for arguments in json.loads(sys.argv[1])])
"""


@pytest.fixture(scope="module")
def onnx_forecaster():
    return hierconv.load("small", device="cpu")


@pytest.fixture(scope="module")
def exported_directory(tmp_path_factory):
    from hierconv.persistence.export import export_model

    export_model(directory := tmp_path_factory.mktemp("export") / "model", "small")
    return directory


def get_both_scores(forecasts):
    return np.concatenate([[f.scores, f.abuse_scores] for f in forecasts], axis=1)


def test_default_backend_is_within_tolerance_of_float32(onnx_forecaster):
    torch_forecaster = hierconv.load("small", device="cpu", precision="float32")
    assert (onnx_forecaster.backend, torch_forecaster.backend) == ("onnx", "torch")
    expected = get_both_scores(torch_forecaster.forecast_many(THREADS))
    assert get_both_scores(onnx_forecaster.forecast_many(THREADS)) == approx(expected, abs=0.02)


def test_forward_gives_the_scores_of_forecast():
    model = hierconv.load("small", device="cpu", precision="float32").model
    output = model(**model.processor(THREADS))
    actual = [output.logits.softmax(-1)[:, 1].tolist(), output.abuse_logits.sigmoid().tolist()]
    assert np.array(actual) == approx(get_both_scores(model.forecast_many(THREADS)), abs=1e-5)


def test_scores_do_not_depend_on_the_batch(onnx_forecaster, make_random_thread):
    threads = [*THREADS, *(make_random_thread(seed) for seed in range(30))]
    batched = get_both_scores(onnx_forecaster.forecast_many(threads))
    assert get_both_scores(map(onnx_forecaster.forecast, threads)) == approx(batched, abs=1e-5)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_loaded_model_ignores_later_changes_to_its_directory(
    onnx_forecaster, make_random_thread, tmp_path, is_replaced
):
    directory = shutil.copytree(SMALL_MODEL_DIRECTORY, tmp_path / "model")
    forecaster = hierconv.load(directory, device="cpu")
    if is_replaced:
        (directory / "onnx/model.onnx").write_bytes(b"another model")
    else:
        shutil.rmtree(directory)
    threads = [*THREADS, *(make_random_thread(seed) for seed in range(10))]
    expected = get_both_scores(onnx_forecaster.forecast_many(threads))
    assert get_both_scores(forecaster.forecast_many(threads)) == approx(expected, abs=1e-5)


def test_live_scores_equal_batch_scores(onnx_forecaster):
    live = [onnx_forecaster.thread(thread).forecast for thread in THREADS]
    expected = get_both_scores(onnx_forecaster.forecast_many(THREADS))
    assert get_both_scores(live) == approx(expected, abs=1e-5)


def test_explanation_has_the_score_of_the_forecast(onnx_forecaster):
    thread = [
        {"id": "a", "speaker": "ana", "text": "Is the build fixed?"},
        {"reply_to": "a", "speaker": "Dumb Old Fool", "text": "Yes."},
        {"reply_to": "a", "speaker": "bo", "text": "thanks @Dumb Old Fool"},
    ]
    expected = onnx_forecaster.forecast(thread).scores[-1]
    assert onnx_forecaster.explain(thread).score == approx(expected, abs=1e-5)


def test_long_conversation_is_scored_in_parts_without_changing_scores(onnx_forecaster):
    scores = onnx_forecaster.forecast(["Thanks.", "No.", "Why not?"] * 700).scores
    assert scores[6:] == approx(scores[6:9] * 698, abs=1e-5)


def test_uncertainty_matches_torch_dropout(onnx_forecaster):
    thread = [f"You changed line {number} again. Why?" for number in range(20)]
    actual, expected = (
        forecaster.forecast(thread, uncertainty=True)
        for forecaster in (
            onnx_forecaster,
            hierconv.load("small", device="cpu", precision="float32"),
        )
    )
    assert actual.scores == onnx_forecaster.forecast(thread).scores
    assert np.mean(actual.uncertainty) == approx(np.mean(expected.uncertainty), rel=0.3)


def test_export_runs_on_onnx_runtime(onnx_forecaster, exported_directory):
    forecaster = hierconv.load(exported_directory, device="cpu")
    assert forecaster.backend == "onnx"
    assert forecaster.forecast(THREADS[0]) == onnx_forecaster.forecast(THREADS[0])


def test_graphs_of_earlier_weights_are_not_used(exported_directory, tmp_path):
    directory = shutil.copytree(exported_directory, tmp_path / "model")
    model = hierconv.load(directory, device="cpu", precision="float32").model
    model.derailment_head.bias.data[1] += 20
    model.config.precision = "auto"
    model.save_pretrained(directory)
    assert hierconv.load(directory, device="cpu").forecast(["Thanks!"]).scores[0] > 0.99
    with pytest.raises(hierconv.ModelError, match="present weights"):
        hierconv.load(directory, backend="onnx")


@pytest.mark.parametrize("name", ["onnx/model.onnx", "onnx/head.onnx", "tokenizer.json"])
def test_load_rejects_corrupt_file(tmp_path, name):
    directory = shutil.copytree(SMALL_MODEL_DIRECTORY, tmp_path / "model")
    (directory / name).write_bytes(b"truncated")
    with pytest.raises(hierconv.ModelError, match="can't open"):
        hierconv.load(directory, device="cpu")


@pytest.mark.parametrize(
    "arguments",
    [
        {"backend": "onnx", "precision": "float32"},
        {"backend": "onnx", "device": "cuda"},
        {"backend": "tpu"},
    ],
)
def test_load_rejects_contradictory_arguments(arguments):
    with pytest.raises(hierconv.InputError):
        hierconv.load(**arguments)


@pytest.mark.slow
def test_small_model_scores_without_torch_and_other_commands_name_the_extra(
    run_python, repository_root, make_separable_pairs, write_jsonl, tmp_path
):
    example = str(repository_root / "examples/thread.json")
    write_jsonl(tmp_path / "labeled.jsonl", make_separable_pairs(30))
    commands = [
        ["forecast", example, "--explain", "--uncertainty"],
        ["forecast", example, "--html", "report.html"],
        ["forecast", example, "--output", "queue.csv"],
        ["evaluate", "labeled.jsonl", "--resamples", "0"],
        ["calibrate", "labeled.jsonl", "--budget", "50%", "--output", "calibrated"],
        ["forecast", example, "--model", "calibrated"],
        ["forecast", example, "--precision", "float32"],
        ["export", "exported"],
    ]
    commands = [[command[0], "--model", "small", *command[1:]] for command in commands]
    result = run_python("-c", WITHOUT_THE_EXTRAS, json.dumps(commands), cwd=tmp_path)
    assert result.stdout.splitlines()[-1] == "[0, 0, 0, 0, 0, 0, 1, 1]", result.stderr
    assert result.stderr.count('pip install ".[hf]"') == 2
