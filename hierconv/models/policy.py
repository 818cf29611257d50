"""The alert policy: converts scores to alerts, independently of the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

AlertKind = Literal["may_derail", "already_abusive"]

SCHEDULED_OPERATING_POINT = "cautious"
MAX_SCHEDULED_COMMENTS = 40  # the threshold stops rising here, where the fitted data end


@dataclass(frozen=True)
class Forecast:
    """The scores of one conversation, and the alerts derived from them.

    Attributes:
        scores: One per comment, from 0 to 1. A score ranks risk; it is not the probability of an
            attack.
        threshold: A valid score strictly above this raises a "may_derail" alert. Under a
            schedule, it is the one that a score first exceeded, or else the last comment's.
        id: The conversation's id, if it has one.
        uncertainty: Each score's standard deviation under dropout, if it was requested.
        not_english: The indexes of the comments whose scores are invalid because of their language.
        abuse_scores: For each comment, how likely it is to be an insult, a threat or an identity
            attack itself. None if the model has no abuse head.
        abuse_threshold: An abuse score strictly above this raises an "already_abusive" alert.
        scheduled_thresholds: One per comment, never decreasing, if the threshold isn't constant.
    """

    scores: list[float]
    threshold: float
    id: str | None = None
    uncertainty: list[float] | None = None
    not_english: list[int] = field(default_factory=list)
    abuse_scores: list[float] | None = None
    abuse_threshold: float = 0.5
    scheduled_thresholds: list[float] | None = None

    @property
    def thresholds(self) -> list[float]:
        """The threshold of each comment."""
        return self.scheduled_thresholds or [self.threshold] * len(self.scores)

    @property
    def valid(self) -> bool:
        """Whether every score is valid, that is, `not_english` is empty."""
        return not self.not_english

    @property
    def valid_scores(self) -> list[float | None]:
        """The scores, with None in place of each invalid one."""
        invalid_indexes = set(self.not_english)
        return [None if i in invalid_indexes else score for i, score in enumerate(self.scores)]

    @property
    def peak(self) -> float | None:
        """The highest valid score, or None if there is none."""
        return max((score for score in self.valid_scores if score is not None), default=None)

    @cached_property
    def comment_alerts(self) -> list[AlertKind | None]:
        """The alert that each comment raises. Abuse comes first where both kinds apply."""
        alerts: list[AlertKind | None] = [
            "may_derail" if is_above else None for is_above in self.compare_to_thresholds()
        ]
        invalid_indexes = set(self.not_english)
        for index, abuse_score in enumerate(self.abuse_scores or ()):
            if abuse_score > self.abuse_threshold and index not in invalid_indexes:
                alerts[index] = "already_abusive"
        return alerts

    @property
    def first_alert(self) -> int | None:
        """The index of the first comment that raises an alert of either kind."""
        return next((i for i, kind in enumerate(self.comment_alerts) if kind), None)

    @property
    def alert(self) -> bool:
        """Whether any comment raised an alert."""
        return self.first_alert is not None

    @property
    def alert_kind(self) -> AlertKind | None:
        """The thread's most serious alert, or None if it has none."""
        return None if self.alert_index is None else self.comment_alerts[self.alert_index]

    @property
    def alert_index(self) -> int | None:
        """The index of the first comment that raises an alert of `alert_kind`."""
        alerts = self.comment_alerts
        return alerts.index("already_abusive") if "already_abusive" in alerts else self.first_alert

    @property
    def inflection_points(self) -> list[int]:
        """The indexes at which the score crosses its threshold, in either direction."""
        is_above = self.compare_to_thresholds()
        return [i for i in range(1, len(is_above)) if is_above[i] != is_above[i - 1]]

    def to_dict(self) -> dict[str, Any]:
        """Serialize the forecast.

        Returns:
            JSON-compatible values. "uncertainty" is present only if it was requested.
        """
        return {
            "id": self.id,
            "scores": self.scores,
            "abuse_scores": self.abuse_scores,
            "alert": self.alert,
            "first_alert": self.first_alert,
            "alert_kind": self.alert_kind,
            "alert_index": self.alert_index,
            "threshold": self.threshold,
            "valid": self.valid,
            "not_english": self.not_english,
            **({} if self.uncertainty is None else {"uncertainty": self.uncertainty}),
        }

    def compare_to_thresholds(self) -> list[bool]:
        """Return, for each comment, whether its score is valid and above its threshold."""
        pairs = zip(self.valid_scores, self.thresholds, strict=True)
        return [score is not None and score > threshold for score, threshold in pairs]


def compute_thresholds(config: Any, platform: str | None, comment_count: int) -> list[float]:
    """Return the threshold of each comment of a thread.

    A long thread has more chances of a false alarm, and platforms differ in their usual tone. So
    while `config.threshold` is the "cautious" operating point, `config.threshold_schedule` adds
    `platform_offsets[platform] + length_slope * ln(comment number)` to its log-odds, up to any
    `max_threshold`. Any other threshold is constant.

    Args:
        config: Has the attributes of `ForecasterConfig`.
        platform: The thread's platform, if it is known.
        comment_count: The length of the thread.

    Returns:
        `comment_count` thresholds, none of which depends on a later comment.
    """
    threshold, schedule = config.threshold, config.threshold_schedule
    if not schedule or threshold != (config.operating_points or {}).get(SCHEDULED_OPERATING_POINT):
        return [threshold] * comment_count
    odds = threshold / (1 - threshold) * math.exp(schedule["platform_offsets"].get(platform, 0.0))
    numbers = (min(index + 1, MAX_SCHEDULED_COMMENTS) for index in range(comment_count))
    thresholds = (1 - 1 / (1 + odds * number ** schedule["length_slope"]) for number in numbers)
    return [min(value, schedule.get("max_threshold", 1.0)) for value in thresholds]


def create_forecast(
    config: Any,
    platform: str | None,
    scores: list[float],
    *,
    doubtful_indexes: Sequence[int] = (),
    **fields: Any,
) -> Forecast:
    """Apply a model's thresholds to its scores.

    Args:
        config: Has the attributes of `ForecasterConfig`.
        platform: The thread's platform, if it is known.
        scores: One per comment.
        doubtful_indexes: The comments that may not be English. Those that raise no alert are added
            to `not_english`, so doubt neither suppresses an alert nor passes as calm.
        **fields: Other attributes of `Forecast`.

    Returns:
        The forecast.
    """
    thresholds = compute_thresholds(config, platform, len(scores))
    fields |= {"abuse_threshold": config.abuse_threshold, "scheduled_thresholds": thresholds}
    forecast = Forecast(scores, thresholds[-1] if thresholds else config.threshold, **fields)
    if unalerted_indexes := [i for i in doubtful_indexes if not forecast.comment_alerts[i]]:
        forecast = replace(forecast, not_english=sorted(forecast.not_english + unalerted_indexes))
    is_above = forecast.compare_to_thresholds()
    return (
        replace(forecast, threshold=thresholds[is_above.index(True)]) if any(is_above) else forecast
    )
