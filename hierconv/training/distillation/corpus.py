"""Gathers labeled and unlabeled comments into one table, without any comment of a test split."""

import json
import math
import random
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import pyarrow as pa

from hierconv.dataset_scripts.splits import assign_split
from hierconv.models.contexts import find_parents
from hierconv.models.conversation import Conversation
from hierconv.models.errors import InputError
from hierconv.models.normalization import fold_text
from hierconv.models.obfuscation import normalize_text_v2
from hierconv.training.distillation.augmentation import SENTENCE_END
from hierconv.training.ratings import Rating, hash_normalized_text

MAX_CHARACTERS = 1600  # the teacher reads about this much
MIN_UNIQUE_LETTERS = 30  # a shorter text, such as "thanks", may recur without being a copy
OUTCOME_COMMENTS = 2  # the last comments of a conversation, which learn its label
SPAN_FRACTION = 0.35  # extra rows of one or two sentences, relative to the corpus
RATED_REPEATS, WRITTEN_REPEATS = 2, 8


@dataclass(slots=True)
class CorpusRow:
    """One distinct comment. A label that it lacks is NaN."""

    text: str
    parent: int = -1
    tension: float = math.nan
    abuse: float = math.nan
    outcome: float = math.nan
    abuse_source: int = 0
    outcome_source: int = 0
    fold: int = -1  # of a validation comment: the teacher that doesn't train on it
    repeats: int = 1  # in an epoch of the student; 0 for a validation comment


class CorpusBuilder:
    """Adds comments source by source. Add the test comments first, then the validation ones."""

    def __init__(self, ratings: Mapping[str, Rating]) -> None:
        self.rows: list[CorpusRow] = []
        self._ratings = ratings
        self._indexes: dict[str, int] = {}
        self._test_keys: set[str] = set()
        self._sources: dict[str, int] = {}

    def exclude_texts(self, texts: Iterable[str]) -> None:
        """Keep these raw texts out of the corpus, and any copy with the same start or end."""
        for text in texts:
            self._test_keys.update(_compute_overlap_keys(normalize_comment(text)))

    def add_conversation(
        self, conversation: Conversation, source: str | None = None, fold: int = -1
    ) -> None:
        """Add a conversation's comments; with a `source`, its label too."""
        indexes: list[int | None] = []
        utterances = conversation.utterances
        for utterance, parent in zip(utterances, find_parents(utterances), strict=True):
            index = None if utterance.kind == "notice" else self._add_text(utterance.text, fold)
            if index is not None and parent is not None and indexes[parent] not in (None, index):
                self.rows[index].parent = indexes[parent] or 0
            indexes.append(index)
        if source is not None and conversation.label is not None:
            for index in [index for index in indexes if index is not None][-OUTCOME_COMMENTS:]:
                if self.rows[index].fold == fold:
                    self.rows[index].outcome = conversation.label
                    self.rows[index].outcome_source = self._get_source_index(source)

    def add_abuse_label(self, text: str, label: int, source: str) -> None:
        """Add a comment that another project labeled. The project's own label comes first."""
        index = self._add_text(text)
        if index is not None and math.isnan(self.rows[index].abuse):
            self.rows[index].abuse = label
            self.rows[index].abuse_source = self._get_source_index(f"abuse/{source}")

    def add_written_example(self, text: str, rating: Rating) -> None:
        """Add a model-written comment, of a kind that the corpora lack."""
        if (index := self._add_text(text)) is not None and self.rows[index].fold < 0:
            row = self.rows[index]
            row.tension, row.abuse, row.repeats = rating.tension, rating.abuse, WRITTEN_REPEATS

    def add_sentence_spans(self) -> None:
        """Add parts of long comments, from which the student learns which sentence matters."""
        generator = random.Random(0)
        texts = [row.text for row in self.rows if row.repeats and SENTENCE_END.search(row.text)]
        for text in generator.sample(texts, min(len(texts), int(SPAN_FRACTION * len(self.rows)))):
            sentences = SENTENCE_END.split(text)
            start = generator.randrange(len(sentences))
            self._add_normalized_text(" ".join(sentences[start : start + generator.randint(1, 2)]))

    def build_table(self) -> pa.Table:
        """Return the rows, with a column for each field of `CorpusRow`."""
        names = [field.name for field in fields(CorpusRow)]
        return pa.table({name: [getattr(row, name) for row in self.rows] for name in names})

    def _add_text(self, raw_text: str, fold: int = -1) -> int | None:
        return self._add_normalized_text(normalize_comment(raw_text), fold)

    def _add_normalized_text(self, text: str, fold: int = -1) -> int | None:
        overlap_keys = _compute_overlap_keys(text)
        if not text or not self._test_keys.isdisjoint(overlap_keys):
            return None
        index = self._indexes.setdefault(overlap_keys[-1] if overlap_keys else text, len(self.rows))
        if index == len(self.rows):
            row = CorpusRow(text, fold=fold, repeats=int(fold < 0))
            if rating := self._ratings.get(hash_normalized_text(text)):
                row.tension, row.abuse = rating.tension, rating.abuse
                row.repeats *= RATED_REPEATS
            self.rows.append(row)
        return index

    def _get_source_index(self, source: str) -> int:
        return self._sources.setdefault(source, len(self._sources) + 1)


def build_corpus(
    datasets: Mapping[str, Sequence[Conversation]],
    extra_datasets: Mapping[str, Sequence[Conversation]],
    unlabeled: Iterable[Conversation],
    abuse_paths: Sequence[Path],
    written_path: Path,
    ratings: Mapping[str, Rating],
    fold_count: int,
) -> pa.Table:
    """Build the table that the teachers label and the student trains on.

    Args:
        datasets: Labeled conversations by source. Outside their test split they train the
            teachers, and validate the student, which never reads their labels.
        extra_datasets: Labeled conversations that only train.
        unlabeled: Conversations for the teachers to label.
        abuse_paths: JSONL files of comments with "text", "label", and optionally "source" and
            "split".
        written_path: The model-written examples.
        ratings: Ratings by `compute_rating_key`.
        fold_count: The number of validation folds.

    Returns:
        A table with the fields of `CorpusRow`.
    """
    builder = CorpusBuilder(ratings)
    abuse_records = [record for path in abuse_paths for record in _read_abuse_records(path)]
    builder.exclude_texts(record["text"] for record in abuse_records if record["split"] == "test")
    for conversations in (*datasets.values(), *extra_datasets.values()):
        test = [each for each in conversations if assign_split(each) == "test"]
        builder.exclude_texts(utterance.text for each in test for utterance in each.utterances)
    for sources, validates in ((datasets, True), (extra_datasets, False)):
        for source, conversations in sources.items():
            for conversation in conversations:
                if assign_split(conversation) != "test":
                    fold = assign_validation_fold(conversation, fold_count) if validates else -1
                    builder.add_conversation(conversation, source, fold)
    for record in abuse_records:
        if record["split"] != "test":
            builder.add_abuse_label(record["text"], record["label"], record["source"])
    with written_path.open(encoding="utf-8") as file:
        for example in map(json.loads, file):
            builder.add_written_example(
                example["text"], Rating.from_labels(example["tension"], example.get("abusive"))
            )
    for conversation in unlabeled:
        builder.add_conversation(conversation)
    builder.add_sentence_spans()
    return builder.build_table()


def assign_validation_fold(conversation: Conversation, fold_count: int) -> int:
    """Return the fold of `conversation`'s group. The teacher of that index doesn't train on it."""
    key = conversation.group or conversation.id or conversation.utterances[0].text
    return zlib.crc32(key.encode(errors="replace")) % fold_count


def normalize_comment(text: str) -> str:
    """Return raw `text` as the student reads it, cut to what the teacher can read."""
    return normalize_text_v2(text, MAX_CHARACTERS)


def _compute_overlap_keys(text: str) -> tuple[str, ...]:
    letters = fold_text(text)
    return (letters[:80], letters[-80:]) if len(letters) >= MIN_UNIQUE_LETTERS else ()


def _read_abuse_records(path: Path) -> Iterator[dict]:
    with path.open("rb") as file:
        for line_number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            try:
                record = {"source": path.name, "split": "train"} | json.loads(line)
                if not isinstance(record["text"], str) or record["label"] not in (0, 1):
                    raise ValueError("text must be a string, and label 0 or 1")
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f'{path}, line {line_number}: expected JSON with "text" and "label" ({error})'
                ) from error
            yield record
