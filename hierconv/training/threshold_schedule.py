"""Fits the default thresholds by platform and thread length, to a stated false alarm rate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hierconv.models.conversation import Conversation
from hierconv.models.policy import MAX_SCHEDULED_COMMENTS, Forecast
from hierconv.training.calibration import CAUTIOUS_FALSE_POSITIVE_RATE, fit_budget_threshold

FALSE_POSITIVE_RATES = {"github": 0.05}  # where it isn't CAUTIOUS_FALSE_POSITIVE_RATE
MIN_ABUSE_THRESHOLD = 0.5
ABUSE_FRACTION = 0.5  # of the stated rate, which abuse alerts may take
LENGTH_BANDS = (1, 4, 7, 13)  # the smallest comment count of each band
MAX_BAND_RATIO = 1.1  # of a band's false alarms to the stated rate; new data may reach 1.5
MIN_BAND_THREADS, MIN_PLATFORM_THREADS = 30, 100
LENGTH_SLOPES = np.arange(0, 1.55, 0.05).round(2)


@dataclass(frozen=True)
class _CivilThreads:
    """Threads that didn't derail, by their highest log-odds less the schedule's length term."""

    peaks: NDArray
    lengths: NDArray
    platforms: NDArray

    def fit_platform_thresholds(self, is_matched: NDArray) -> dict[str | None, float]:
        """Return the log-odds threshold by platform; that of None is for any other."""
        thresholds: dict[str | None, float] = {
            None: fit_budget_threshold(self.peaks[is_matched], CAUTIOUS_FALSE_POSITIVE_RATE)
        }
        for platform in sorted(set(self.platforms) - {None}):
            peaks = self.peaks[
                (self.platforms == platform) & _select_fitting_threads(self, is_matched)
            ]
            if len(peaks) >= MIN_PLATFORM_THREADS:
                thresholds[platform] = fit_budget_threshold(peaks, _get_rate(platform))
        return thresholds

    def compute_worst_band_ratio(self, thresholds: dict[str | None, float]) -> float:
        """Return the highest ratio of false alarms to the stated rate in any band of lengths."""
        ratios = np.array(
            [
                (peak > thresholds.get(platform, thresholds[None])) / _get_rate(platform)
                for peak, platform in zip(self.peaks, self.platforms, strict=True)
            ]
        )
        bands = np.digitize(self.lengths, LENGTH_BANDS)
        large_bands = np.flatnonzero(np.bincount(bands) >= MIN_BAND_THREADS)
        return max((ratios[bands == band].mean() for band in large_bands), default=0.0)


def fit_abuse_threshold(
    conversations: Sequence[Conversation], forecasts: Sequence[Forecast]
) -> float:
    """Find the lowest abuse threshold that leaves the forecast a part of each platform's rate.

    Args:
        conversations: Labeled validation conversations.
        forecasts: The model's forecast of each, with abuse scores.

    Returns:
        A threshold of at least `MIN_ABUSE_THRESHOLD`.
    """
    peaks_by_rate = defaultdict(list)
    for conversation, forecast in zip(conversations, forecasts, strict=True):
        if conversation.label == 0:
            peaks_by_rate[_get_rate(conversation.platform)].append(
                max(forecast.abuse_scores or [0])
            )
    quantiles = [
        float(np.quantile(peaks, 1 - ABUSE_FRACTION * rate, method="higher"))
        for rate, peaks in peaks_by_rate.items()
    ]
    return max(MIN_ABUSE_THRESHOLD, *quantiles)


def fit_threshold_schedule(
    conversations: Sequence[Conversation],
    forecasts: Sequence[Forecast],
    is_matched: Sequence[bool],
    max_threshold: float = 1.0,
) -> tuple[float, dict[str, Any]]:
    """Find the flattest schedule under which no band of lengths has too many false alarms.

    An abuse alert in a civil thread counts as a false alarm too.

    Args:
        conversations: Labeled validation conversations.
        forecasts: The model's forecast of each, at the result of `fit_abuse_threshold`.
        is_matched: For each, whether it sets the threshold of unknown platforms.
        max_threshold: The limit of any comment's threshold.

    Returns:
        The "cautious" operating point, and the `threshold_schedule` that adjusts it.
    """
    rows = [row for row, conversation in enumerate(conversations) if conversation.label == 0]
    lengths = np.array([len(forecasts[row].scores) for row in rows])
    platforms = np.array([conversations[row].platform for row in rows], dtype=object)
    candidates = []
    for slope in LENGTH_SLOPES:
        peaks = np.array(
            [_compute_adjusted_peak(forecasts[row], slope, max_threshold) for row in rows]
        )
        threads = _CivilThreads(peaks, lengths, platforms)
        thresholds = threads.fit_platform_thresholds(np.asarray(is_matched)[rows])
        excess = max(MAX_BAND_RATIO, threads.compute_worst_band_ratio(thresholds))
        candidates.append((excess, float(slope), thresholds))
    _, length_slope, thresholds = min(candidates, key=lambda candidate: candidate[:2])
    base = thresholds.pop(None)
    offsets = {platform: round(threshold - base, 3) for platform, threshold in thresholds.items()}
    schedule = {"length_slope": length_slope, "platform_offsets": offsets}
    return float(expit(base)), schedule | {"max_threshold": max_threshold}


def _compute_adjusted_peak(forecast: Forecast, length_slope: float, max_threshold: float) -> float:
    if forecast.alert_kind == "already_abusive" or max(forecast.scores) > max_threshold:
        return 10.0  # above any threshold that a usable model needs
    numbers = np.minimum(np.arange(1, len(forecast.scores) + 1), MAX_SCHEDULED_COMMENTS)
    return float(np.max(logit(forecast.scores) - length_slope * np.log(numbers)))


def _select_fitting_threads(threads: _CivilThreads, is_matched: NDArray) -> NDArray:
    """A platform that has matched threads is fitted on those, as its stated rate refers to them."""
    matched_platforms = set(threads.platforms[is_matched])
    return is_matched | np.array([name not in matched_platforms for name in threads.platforms])


def _get_rate(platform: str | None) -> float:
    return FALSE_POSITIVE_RATES.get(str(platform), CAUTIOUS_FALSE_POSITIVE_RATE)
