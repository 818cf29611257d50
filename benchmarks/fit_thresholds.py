"""Fits a model's default threshold by platform and length, and writes it to its config.json.

    python benchmarks/fit_thresholds.py CORPORA MODEL_DIRECTORY

It uses the threads that didn't derail, outside the test folds. `hierconv distill` does this itself.
"""

import argparse
import json
from pathlib import Path

from accuracy import CORPORA, MATCHED

import hierconv
from hierconv.dataset_scripts.splits import assign_split
from hierconv.models.format_version import FORMAT_VERSION
from hierconv.training.distillation.pipeline import read_with_platform
from hierconv.training.threshold_schedule import fit_threshold_schedule

# Without an abuse head, only the forecast can alert on an insult. After calm comments, the bundled
# model scores one at about 0.8, so the threshold must stay below that in a thread of any length.
MAX_THRESHOLD_WITHOUT_ABUSE_HEAD = 0.75


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("model_directory", type=Path)
    arguments = parser.parse_args()
    rows = [
        (conversation, name in MATCHED)
        for name in CORPORA
        for conversation in read_with_platform(str(arguments.corpora / f"{name}.jsonl"))
        if conversation.label == 0 and assign_split(conversation) != "test"
    ]
    conversations, is_matched = zip(*rows, strict=True)
    forecaster = hierconv.load(arguments.model_directory, precision="float32")
    forecasts = list(forecaster.forecast_many(conversations))
    limit = 1.0 if forecasts[0].abuse_scores else MAX_THRESHOLD_WITHOUT_ABUSE_HEAD
    threshold, schedule = fit_threshold_schedule(conversations, forecasts, is_matched, limit)
    config_path = arguments.model_directory / "config.json"
    config = json.loads(config_path.read_bytes())
    config |= {"threshold": threshold, "threshold_schedule": schedule}
    config["format_version"] = FORMAT_VERSION
    config["operating_points"]["cautious"] = threshold
    config_path.write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    print(threshold, schedule)


if __name__ == "__main__":
    main()
