"""The bundled model's weights. The first run downloads RoBERTa-base."""

import json
import runpy

import pytest
from pytest import approx

import hierconv
from hierconv.persistence.directories import BUNDLED_MODEL_DIRECTORY
from hierconv.persistence.model_card import render_model_card


@pytest.fixture(scope="module")
def bundled_forecaster():
    return hierconv.load()


def test_bundled_model_is_under_size_limit():
    assert sum(path.stat().st_size for path in BUNDLED_MODEL_DIRECTORY.iterdir()) < 25e6


def test_example_thread_alerts_only_after_escalation(bundled_forecaster, repository_root):
    forecast = bundled_forecaster.forecast(
        next(hierconv.read(repository_root / "examples/thread.json"))
    )
    assert forecast.comment_alerts[:2] == [None, None]
    assert forecast.comment_alerts[-1] == "may_derail"


@pytest.mark.parametrize("platform", [None, "github", "reddit", "wikipedia"])
def test_insult_alerts_late_in_a_calm_thread(bundled_forecaster, platform):
    comments = ["Thanks, that helps."] * 60 + ["You are a stupid idiot and a worthless moron."]
    forecast = bundled_forecaster.forecast({"platform": platform, "utterances": comments})
    assert forecast.first_alert == 60


def test_default_threshold_depends_on_platform_and_length(bundled_forecaster):
    github, reddit = (
        bundled_forecaster.forecast({"platform": name, "utterances": ["Thanks."] * 5}).thresholds
        for name in ("github", "reddit")
    )
    assert github[0] < github[-1] < reddit[-1]


def test_score_is_invariant_to_markup_quotes_and_code(bundled_forecaster):
    plain = ["The date is wrong.", "Please check the source again."]
    with_markup = [
        "The date is **wrong**.\n```\nkill -9 idiot\n```",
        "> You are a hopeless liar.\n\nPlease check [the source](https://example.org/a) again.",
    ]
    assert (
        bundled_forecaster.forecast(with_markup).scores == bundled_forecaster.forecast(plain).scores
    )


@pytest.mark.slow
def test_default_precision_is_within_documented_tolerance(bundled_forecaster, shared_directory):
    threads = list(hierconv.read(shared_directory / "corpora/cmv_raw.jsonl"))[:8]
    float32_forecaster = hierconv.load(precision="float32")
    for thread, batched in zip(threads, bundled_forecaster.forecast_many(threads), strict=True):
        assert batched.scores == approx(float32_forecaster.forecast(thread).scores, abs=0.02)
        assert batched.scores == approx(
            bundled_forecaster.thread(thread.utterances).forecast.scores, abs=0.02
        )


@pytest.mark.slow
@pytest.mark.parametrize(("corpus", "minimum_roc_auc"), [("wtp", 0.67), ("cmv", 0.71)])
def test_bundled_model_meets_quality_floor(run_cli, shared_directory, corpus, minimum_roc_auc):
    recorded = json.loads((BUNDLED_MODEL_DIRECTORY / "results.json").read_bytes())["corpora"][
        corpus
    ]["balanced"]
    stdout = run_cli(
        "evaluate",
        shared_directory / f"corpora/{corpus}.jsonl",
        "--json",
        "--resamples",
        0,
        "--keep-overlap",
    )[1]
    assert json.loads(stdout)["roc_auc"] >= minimum_roc_auc
    assert json.loads(stdout)["roc_auc"] == approx(recorded["roc_auc"], abs=0.005)


def test_model_card_lists_gain_over_each_baseline(bundled_forecaster):
    card = render_model_card(bundled_forecaster.model.config, BUNDLED_MODEL_DIRECTORY, None, {})
    corpora = json.loads((BUNDLED_MODEL_DIRECTORY / "results.json").read_bytes())["corpora"]
    for name in ("wtp", "cmv"):
        assert corpora[name]["against_peers"]
        for training_data, comparison in corpora[name]["against_peers"].items():
            baseline, gain = comparison["peer"], comparison["gain"]
            assert f"| {name} | {training_data} | {baseline:.3f} | {gain:+.3f} (" in card


@pytest.fixture(scope="module")
def behavior_suite(repository_root):
    return runpy.run_path(str(repository_root / "benchmarks/behaviors.py"))


@pytest.mark.slow
def test_bundled_model_passes_behavior_suite(bundled_forecaster, behavior_suite):
    results = behavior_suite["run_behavior_suite"](bundled_forecaster)
    assert max(results["shift_for_that_kind"], results["shift_from_swapping_names"]) < 0.03
    assert results["civil_sensitive_threads_flagged"] == 0
    assert results["friendly_threads_of_200_comments_flagged"] == 0
    assert results["threads_with_an_insult_flagged"] > 0.9
    assert results["apologies_that_lower_the_score"] == 1


@pytest.mark.slow
def test_raw_and_pretokenized_threads_score_similarly(
    bundled_forecaster, behavior_suite, shared_directory
):
    raw = [
        thread
        for thread in hierconv.read(shared_directory / "corpora/cmv_raw.jsonl")
        if thread.fold < 2
    ]
    assert behavior_suite["measure_respacing_shift"](bundled_forecaster, raw[:40]) < 0.02


def test_bundled_model_marks_non_english_comments(bundled_forecaster):
    assert bundled_forecaster.forecast(
        ["Thanks!", "Du bist doch nicht ganz dicht."]
    ).not_english == [1]


@pytest.mark.slow
def test_cached_model_makes_no_network_call(bundled_forecaster, run_python):
    script = (
        "import os, sys\n"
        "events = ('socket.connect', 'socket.getaddrinfo')\n"
        "sys.addaudithook(lambda event, _: event in events and os._exit(3))\n"
        "import hierconv\n"
        "print(hierconv.load().forecast(['Thanks!']).scores[0])"
    )
    expected = bundled_forecaster.forecast(["Thanks!"]).scores[0]
    default_environment = {"HF_HUB_DISABLE_TELEMETRY": "0"}  # Gradio sets this in other tests
    assert float(run_python("-c", script, env=default_environment).stdout) == approx(
        expected, abs=0.01
    )
