"""The student's targets: the teachers' predictions or, on a CPU, the labels themselves."""

import numpy as np
from numpy.typing import NDArray

HELD_OUT_FOLD = 0  # without teachers, the student learns the other validation folds' ratings
WRITTEN_REPEATS_WITHOUT_TEACHERS = 3
# Of the comments outside the labeled conversations, the fractions that a CPU has time for.
ABUSIVE_FRACTION, CIVIL_FRACTION = 0.6, 0.15
# Abuse logits for the labels 0 and 1. Other projects' labels also cover mere incivility.
RUBRIC_LOGITS, EXTERNAL_LOGITS = (-5.0, 4.0), (-4.5, 1.5)
UNMARKED_TENSE_LOGIT = -2.0  # a tension of 6 to 8, rated before the rubric asked about abuse


def select_labeled_rows(corpus: dict[str, NDArray]) -> tuple[dict[str, NDArray], NDArray]:
    """Prepare training on the labels alone.

    Args:
        corpus: The columns that `build_corpus` gives.

    Returns:
        The labeled rows with new `repeats`, and their targets, as from `build_student_targets`.
        Only tension and abuse are known.
    """
    is_labeled = ~np.isnan(corpus["tension"]) | ~np.isnan(corpus["abuse"])
    corpus = {name: column[is_labeled] for name, column in corpus.items()}
    fractions = np.where(corpus["abuse"] == 1, ABUSIVE_FRACTION, CIVIL_FRACTION)
    is_used = np.random.default_rng(0).random(len(fractions)) < fractions
    is_used |= (corpus["fold"] >= 0) | ~np.isnan(corpus["outcome"])
    repeats = np.where(corpus["is_written"], WRITTEN_REPEATS_WITHOUT_TEACHERS, is_used)
    corpus["repeats"] = np.where(corpus["fold"] == HELD_OUT_FOLD, 0, repeats)
    rubric, external = (
        np.interp(corpus["abuse"], (0, 1), logits) for logits in (RUBRIC_LOGITS, EXTERNAL_LOGITS)
    )
    abuse = np.nan_to_num(
        np.where(corpus["abuse_source"] == 0, rubric, external), nan=UNMARKED_TENSE_LOGIT
    )
    unknown = np.full_like(abuse, np.nan)
    return corpus, np.stack([corpus["tension"], unknown, unknown, abuse], axis=1).astype(np.float32)


def build_student_targets(corpus: dict[str, NDArray], predictions: NDArray) -> NDArray:
    """Combine the teachers' predictions with the labels that the corpus has.

    Args:
        corpus: The columns that `build_corpus` gives.
        predictions: [teachers, rows, TEACHER_OUTPUTS].

    Returns:
        [rows, FORECAST_SIGNALS and the abuse logit]. `reply_tension` is the mean predicted
        tension of a comment's direct replies, or NaN if it has none.
    """
    tension, abuse, outcome = predictions.astype(np.float32).mean(0).T
    is_reply = corpus["parent"] >= 0
    parents = corpus["parent"][is_reply]
    with np.errstate(invalid="ignore"):
        reply_tension = np.bincount(parents, tension[is_reply], len(tension)) / np.bincount(
            parents, minlength=len(tension)
        )
    tension = np.where(np.isnan(corpus["tension"]), tension, (tension + corpus["tension"]) / 2)
    has_rubric_label = ~np.isnan(corpus["abuse"]) & (corpus["source"][:, 0] == 0)
    abuse = np.where(has_rubric_label, (abuse + 10 * corpus["abuse"] - 5) / 2, abuse)
    outcome = (outcome - outcome.mean()) / outcome.std()
    return np.stack([tension, outcome, reply_tension, abuse], axis=1).astype(np.float32)
