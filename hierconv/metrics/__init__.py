"""Progressive metrics: a pure function, and an `evaluate` module over it."""

from pathlib import Path

from hierconv.metrics.progressive import fit_threshold, progressive_metrics

__all__ = ["EVALUATE_MODULE", "fit_threshold", "progressive_metrics"]

EVALUATE_MODULE = str(Path(__file__).with_name("derailment.py"))  # for evaluate.load
