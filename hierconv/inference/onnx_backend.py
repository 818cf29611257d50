"""Runs a hierarchical model on ONNX Runtime, without torch or transformers.

- A batch holds windows of exactly one length. No work goes into padding, and with the graph's
  fixed scales a score doesn't depend on its batch.
- Many batches run as one single-threaded stream per core, which beats splitting each matrix
  product. A few batches, as in a live thread, run on all cores in turn.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import batched, groupby
from pathlib import Path
from threading import Lock
from types import SimpleNamespace

# Official builds otherwise store a device id and upload usage events. This must precede the import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from hierconv.models.comment_batches import CommentPreprocessor, score_hierarchical_batch
from hierconv.models.errors import InputError, ModelError
from hierconv.models.format_version import validate_format_version
from hierconv.models.preprocessing import PreprocessedConversation
from hierconv.models.scoring import BatchScores, VectorCache
from hierconv.persistence.directories import (
    ENCODER_GRAPH_NAME,
    HEAD_GRAPH_NAME,
    PROCESSOR_NAME,
    read_json_record,
)

TOKENS_PER_BATCH = 384  # the activations of one batch stay in a core's cache
MIN_BATCHES_PER_STREAM = 3
MAX_THREADS_PER_BATCH = 4  # these matrices are too small for more


class OnnxPreprocessor(CommentPreprocessor):
    """The settings and the tokenizer of a saved `HierConvProcessor`."""

    def __init__(self, model_directory: Path) -> None:
        settings = read_json_record(model_directory / PROCESSOR_NAME)
        self.context_window = settings["context_window"]
        self.follow_replies = settings["follow_replies"]
        self.hide_identities = settings["hide_identities"]
        self.max_comment_tokens = settings["max_comment_tokens"]
        self.tail_tokens = settings["tail_tokens"]
        self.text_version = settings["text_version"]
        self._tokenizer = Tokenizer.from_file(str(model_directory / "tokenizer.json"))
        self._tokenizer.no_truncation()  # the file records the settings of its last call
        self._tokenizer.no_padding()

    def tokenize_texts(self, texts: list[str]) -> list[list[int]]:
        """Implement `CommentPreprocessor.tokenize_texts`."""
        return [self._tokenizer.encode(text).ids for text in texts]


class OnnxScorer:
    """A `Scorer` and `HierarchicalNetwork` for a model directory that has ONNX graphs.

    Args:
        model_directory: The directory. No code in it is executed.

    Raises:
        ModelError: A file is missing or corrupt, or the format is too new.
    """

    backend = "onnx"

    def __init__(self, model_directory: Path) -> None:
        self._model_directory = model_directory.absolute()
        self._encoder_version = self._read_encoder_version()
        self._session_lock = Lock()
        self._core_count = os.process_cpu_count() or 1
        try:
            self.config = SimpleNamespace(**read_json_record(model_directory / "config.json"))
            validate_format_version(self.config.format_version)
            self.processor = OnnxPreprocessor(model_directory)
        except Exception as error:  # tokenizers raises no narrower class
            raise ModelError(f"can't open the model {model_directory}: {error}") from error
        self._head = self._create_session(HEAD_GRAPH_NAME, 1)
        thread_count = min(self._core_count, MAX_THREADS_PER_BATCH)
        self._parallel_encoder = self._create_session(ENCODER_GRAPH_NAME, thread_count)

    def score_batch(
        self,
        conversations: Sequence[PreprocessedConversation],
        uncertainty: bool = False,
        cache: VectorCache | None = None,
    ) -> BatchScores:
        """Implement `Scorer.score_batch`."""
        if uncertainty and not self.config.dropout:
            raise InputError("this model has no dropout, so it can't estimate uncertainty")
        return score_hierarchical_batch(self, conversations, uncertainty, cache)

    def encode_windows(self, windows: list[list[int]]) -> NDArray:
        """Implement `HierarchicalNetwork.encode_windows`."""
        order = sorted(range(len(windows)), key=lambda row: -len(windows[row]))
        batches = [
            {"input_ids": np.array([windows[row] for row in rows], dtype=np.int64)}
            for length, group in groupby(order, key=lambda row: len(windows[row]))
            for rows in batched(group, max(1, TOKENS_PER_BATCH // length), strict=False)
        ]
        stream_count = min(self._core_count, len(batches) // MIN_BATCHES_PER_STREAM)
        if stream_count < max(2, min(self._core_count, MAX_THREADS_PER_BATCH)):
            outputs = [self._parallel_encoder.run(None, batch) for batch in batches]
        else:
            with self._session_lock:  # two threads would each create it, and keep the memory
                encoder = self._stream_encoder
            with ThreadPoolExecutor(stream_count) as executor:
                outputs = list(executor.map(lambda batch: encoder.run(None, batch), batches))
        return np.concatenate([vectors for (vectors,) in outputs])[np.argsort(order)]

    def score_windows(
        self, vectors: NDArray, comment_rows: NDArray, contexts: NDArray, dropout_passes: int
    ) -> tuple[NDArray, NDArray | None]:
        """Implement `HierarchicalNetwork.score_windows`."""
        padding = ((0, 0), (0, self.config.context_window - contexts.shape[1]))
        contexts = np.pad(contexts, padding, constant_values=-1)
        inputs = {"vectors": vectors, "comment_rows": comment_rows, "contexts": contexts}
        logits, abuse_logits = self._head.run(
            None, inputs | {"dropout_mask": np.ones_like(vectors)}
        )
        passes, keep_rate = [logits], np.float32(1 - self.config.dropout)
        for _ in range(dropout_passes):
            mask = (np.random.default_rng().random(vectors.shape) < keep_rate) / keep_rate
            passes += self._head.run(["logits"], inputs | {"dropout_mask": mask})
        return np.stack(passes), abuse_logits

    @cached_property
    def _stream_encoder(self) -> onnxruntime.InferenceSession:
        """Created on demand, as it doubles the weights' memory, and only from the same file."""
        if self._read_encoder_version() != self._encoder_version:
            return self._parallel_encoder
        return self._create_session(ENCODER_GRAPH_NAME, 1)

    def _read_encoder_version(self) -> tuple[int, int, int] | None:
        path = self._model_directory / ENCODER_GRAPH_NAME
        if not path.is_file():
            return None
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _create_session(self, graph_name: str, thread_count: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it keeps a plan for each shape
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between calls
        path = self._model_directory / graph_name
        try:
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"can't open {path}: {error}") from error
