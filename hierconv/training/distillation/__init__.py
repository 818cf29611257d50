"""Trains a model with an abuse head: a pruned encoder learns ratings and a teacher's outputs.

    corpus -> any teachers (one per held-out fold) -> pruning -> student -> assembly -> model

Each stage writes its result into the run's directory, and is skipped when that exists.
"""
