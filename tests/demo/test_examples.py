"""The examples scored by the bundled model. The first run downloads the encoder."""

import pytest

import hierconv
from hierconv.demo import inputs
from hierconv.demo.page import EXAMPLES


@pytest.mark.slow
def test_example_scores_match_their_labels():
    forecaster = hierconv.load()
    derails, recovers, civil = (
        forecaster.forecast(inputs.parse_text(EXAMPLES[name]).conversations[0])
        for name in ("Derails", "Recovers", "Heated but civil")
    )
    assert derails.valid and recovers.valid and civil.valid
    assert derails.first_alert >= 2 and derails.scores[-1] > derails.thresholds[-1]
    assert recovers.scores[-1] < min(forecaster.threshold, max(recovers.scores) - 0.1)
    assert not civil.alert
