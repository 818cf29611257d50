"""Assembles one thread's partial conversations into a `Conversation`."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hierconv.models.chat import RECENT_LINES, join_name
from hierconv.models.conversation import Conversation, Utterance
from hierconv.readers.deduplication import deduplicate_comments
from hierconv.readers.errors import OptionRequiredError
from hierconv.readers.markup.html_markdown import prepend_title
from hierconv.readers.missing_comments import count_missing_comments
from hierconv.readers.ordering import (
    chain_replies,
    is_newest_first,
    mark_top_level_comments,
    sort_by_posting_order,
)
from hierconv.readers.partial import PartialConversation
from hierconv.readers.tables.table import TableReader

_CONSISTENT_FIELDS = ("label", "group", "fold", "split")
_REDDIT_PREFIX = re.compile(r"^t[13]_")
_SERIAL_DATE_RANGE = (30_000, 70_000)  # spreadsheet serial dates for 1982 to 2091
_SERIAL_DATE_EPOCH = 25_569


def assemble_conversation(
    parts: list[PartialConversation], table_readers: Mapping[str, TableReader]
) -> Conversation | None:
    """Merge, deduplicate and sort the parts of one thread.

    Args:
        parts: Every `PartialConversation` with one `thread_key`, in input order.
        table_readers: Each file's table reader, which has seen all of that file's rows.

    Returns:
        The conversation, or None if no part has a valid comment.

    Raises:
        InputError: The parts conflict, or have dates that remain ambiguous.
    """
    parts = list({(p.location, p.utterance): p for p in parts}.values())  # a path given twice
    metadata = _merge_metadata(parts)
    comment_parts = deduplicate_comments(parts)
    if not comment_parts:
        return None
    has_turn_indexes = all(part.turn_index is not None for part in comment_parts)
    comment_parts.sort(
        key=lambda part: (not part.is_opening_post, part.turn_index if has_turn_indexes else 0)
    )
    comments = _resolve_comments(comment_parts, table_readers)
    speakers_by_handle = {
        handle: comment.speaker
        for part, comment in zip(comment_parts, comments, strict=True)
        for handle in part.mention_handles
        if comment.speaker and handle != comment.speaker
    }
    has_opening_post = comment_parts[0].is_opening_post
    if metadata.pop("prepends_title", False) and has_opening_post:
        text = prepend_title(metadata.get("title", ""), comments[0].text)
        comments[0] = replace(comments[0], text=text)

    if table_mode := metadata.pop("table", None):
        table_reader = table_readers[parts[0].location.file]
        _require_distinct_ids(comment_parts, comments, table_mode, table_reader.column_names)
        comments = _convert_serial_dates(comments)
        is_reversible = not (has_turn_indexes or has_opening_post)
        if is_reversible and is_newest_first(comments, table_reader.is_newest_first):
            comments.reverse()

    counted_parts = comment_parts + [p for p in parts if not (p.utterance or p.missing_count)]
    counts = Counter(counter for part in counted_parts for counter in part.counters)
    for counter, warning in metadata.pop("warnings", {}).items():
        if not counts[counter]:
            parts[0].location.warn(warning)
    shortfalls = Counter(metadata.pop("totals", {})) - counts
    missing_count = count_missing_comments(parts, comments, shortfalls)

    comments = sort_by_posting_order(comments, keep_first=has_opening_post)
    comments = _resolve_mentions(comments, speakers_by_handle)
    match metadata.pop("links", None):
        case "chain":
            comments = chain_replies(comments, metadata["id"])
        case "review":
            opening_id = comments[0].id if has_opening_post else metadata["id"]
            comments = chain_replies(comments, metadata["id"], branching_id=opening_id)
        case "tree":
            comments = mark_top_level_comments(comments)
    if metadata.get("state") == "open":
        del metadata["state"]
    return Conversation(tuple(comments), missing_comments=missing_count, **metadata)


def _merge_metadata(parts: list[PartialConversation]) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    first_locations = {}
    totals: dict[str, int] = {}
    for part in sorted(parts, key=lambda part: (not part.is_opening_post, -(part.edited_at or 0))):
        for name, value in part.metadata.items():
            if value is None:
                continue
            if name == "totals":
                totals.update({key: max(count, totals.get(key, 0)) for key, count in value.items()})
            elif name not in metadata:
                metadata[name], first_locations[name] = value, part.location
            elif name in _CONSISTENT_FIELDS and value != metadata[name]:
                raise part.location.create_error(
                    f"conversation {metadata['id']!r} has {name} {value!r} here and "
                    f"{metadata[name]!r} at {first_locations[name]}; "
                    f"a {name} belongs to a whole conversation"
                )
    return metadata | {"totals": totals}


def _resolve_mentions(
    comments: list[Utterance], speakers_by_handle: Mapping[str, str]
) -> list[Utterance]:
    """Write each mention of a recent speaker as "@" and that speaker's exact name.

    Another speaker's name becomes one word, since preprocessing masks several words only if it has
    seen them as a speaker's name.
    """
    if not speakers_by_handle:
        return comments
    handles = "|".join(map(re.escape, sorted(speakers_by_handle, key=len, reverse=True)))
    mention = re.compile(rf"@({handles})(?!\w)")

    def format_mention(index: int, match: re.Match[str]) -> str:
        speaker = speakers_by_handle[match[1]]
        is_recent = any(
            other.speaker == speaker and other.kind != "notice"
            for other in comments[max(0, index - RECENT_LINES) : index]
        )
        return f"@{speaker if is_recent else join_name(speaker)}"

    return [
        replace(comment, text=mention.sub(partial(format_mention, index), comment.text))
        for index, comment in enumerate(comments)
    ]


def _resolve_comments(
    parts: list[PartialConversation], table_readers: Mapping[str, TableReader]
) -> list[Utterance]:
    """Return the parts' comments with ambiguous dates and parent aliases resolved."""
    pairs = [(part, part.utterance) for part in parts if part.utterance]
    ids = {part.alias: comment.id for part, comment in pairs if part.alias}
    ids |= {comment.id: comment.id for _, comment in pairs if comment.id}
    comments = []
    for part, comment in pairs:
        if part.ambiguous_time:
            date_resolver = table_readers[part.location.file].date_resolver
            comment = replace(comment, timestamp=date_resolver.resolve_date(part.ambiguous_time))
        if parent := comment.reply_to:
            id_ = ids.get(parent) or ids.get(_REDDIT_PREFIX.sub("", parent)) or parent
            comment = comment if id_ == parent else replace(comment, reply_to=id_)
        comments.append(comment)
    return comments


def _require_distinct_ids(
    parts: list[PartialConversation],
    comments: list[Utterance],
    table_mode: str,
    column_names: list[str],
) -> None:
    """Reject duplicate ids that make a reply ambiguous or indicate merged conversations."""
    parent_ids = {comment.reply_to for comment in comments}
    seen: dict[str, Utterance] = {}
    for part, comment in zip(parts, comments, strict=True):
        must_be_unique = table_mode == "whole" or comment.id in parent_ids
        if must_be_unique and comment.id and seen.setdefault(comment.id, comment) != comment:
            option = "conversation_column" if table_mode == "whole" else "id_column"
            problem = f"two comments of one conversation have the id {comment.id!r}"
            raise part.location.create_error(OptionRequiredError(problem, option, column_names))


def _convert_serial_dates(comments: list[Utterance]) -> list[Utterance]:
    """Convert timestamps that are spreadsheet serial dates (days since 1900) to seconds."""
    low, high = _SERIAL_DATE_RANGE
    if not all(c.timestamp is None or low < c.timestamp < high for c in comments):
        return comments
    return [
        replace(
            c, timestamp=c.timestamp and float(round((c.timestamp - _SERIAL_DATE_EPOCH) * 86_400))
        )
        for c in comments
    ]
