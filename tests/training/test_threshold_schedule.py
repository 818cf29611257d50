from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from pytest import approx
from scipy.special import expit, logit

from hierconv import Conversation, Forecast
from hierconv.models.policy import create_forecast
from hierconv.training.threshold_schedule import fit_abuse_threshold, fit_threshold_schedule


def sample_civil_threads(seed, count):
    generator = np.random.default_rng(seed)
    for _ in range(count):
        platform, mean = [("reddit", 0.0), ("github", -2.0)][generator.integers(2)]
        length = generator.choice([2, 3, 5, 6, 9, 20])
        yield platform, expit(generator.normal(mean, 1, length)).tolist()


def create_config(threshold, schedule):
    return SimpleNamespace(
        threshold=threshold,
        operating_points={"cautious": threshold},
        threshold_schedule=schedule,
        abuse_threshold=0.5,
    )


def test_schedule_holds_the_stated_rates_on_new_threads():
    threads = list(sample_civil_threads(0, 3000))
    threshold, schedule = fit_threshold_schedule(
        [Conversation([], label=0, platform=platform) for platform, _ in threads],
        [Forecast(scores, 0.5) for _, scores in threads],
        [platform == "reddit" for platform, _ in threads],
    )
    config = create_config(threshold, schedule)
    rows = [
        (platform, len(scores), create_forecast(config, platform, scores).alert)
        for platform, scores in sample_civil_threads(1, 8000)
    ]
    for expected_platform, rate in (("reddit", 0.1), ("github", 0.05)):
        alerts = [
            (length, alert) for platform, length, alert in rows if platform == expected_platform
        ]
        assert np.mean([alert for _, alert in alerts]) == approx(0.9 * rate, abs=0.02)
        assert np.mean([alert for length, alert in alerts if length == 20]) < 1.5 * rate


def test_limited_schedule_holds_the_rate_and_never_exceeds_its_limit():
    threads = [scores for name, scores in sample_civil_threads(0, 3000) if name == "reddit"]
    threshold, schedule = fit_threshold_schedule(
        [Conversation([], label=0)] * len(threads),
        [Forecast(scores, 0.5) for scores in threads],
        [True] * len(threads),
        max_threshold=0.92,
    )
    config = create_config(threshold, schedule)
    forecasts = [create_forecast(config, None, scores) for scores in threads]
    assert max(max(forecast.thresholds) for forecast in forecasts) == 0.92
    assert np.mean([forecast.alert for forecast in forecasts]) == approx(0.09, abs=0.01)


def test_frequent_abuse_alerts_do_not_disable_the_forecast():
    generator = np.random.default_rng(0)
    conversations = [Conversation([], label=0, platform="github")] * 200
    scores = generator.random((200, 2, 3)) * [[0.5], [0.7]]  # most abuse peaks are above 0.5
    forecasts = [Forecast(list(row[0]), 0.5, abuse_scores=list(row[1])) for row in scores]
    abuse_threshold = fit_abuse_threshold(conversations, forecasts)
    forecasts = [replace(forecast, abuse_threshold=abuse_threshold) for forecast in forecasts]
    threshold, schedule = fit_threshold_schedule(conversations, forecasts, [True] * 200)
    assert expit(logit(threshold) + schedule["platform_offsets"]["github"]) < 0.51
