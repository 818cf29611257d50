"""Follows who is talking to whom in a chat, where several conversations are interleaved.

Only the equality of names is used, so renaming a person everywhere changes no context.
"""

import re
from collections import deque
from dataclasses import dataclass, replace

from .conversation import CHAT_PLATFORMS, Utterance

RECENT_LINES = 30  # how far back a line can be answered
MAX_LINE_CHARACTERS = 120  # on an unknown platform, a longer recent comment rules out a chat
MIN_INTERLEAVED_SPEAKERS = 4  # on an unknown platform, fewer people hold one conversation
MAX_FRAGMENT_WORDS, MAX_FRAGMENTS, MAX_FRAGMENT_GAP = 3, 12, 4
_NAME = re.compile(r"@?\w[\w.-]{0,63}")

_ONE_WORD_NAME = re.compile(r"\w+(?:[.-]+\w+)*")


def join_name(name: str) -> str:
    """Return `name` as one word, all of which normalization masks after an "@"."""
    if _ONE_WORD_NAME.fullmatch(name):
        return name
    if not any(map(str.isalnum, name)):  # underscores wouldn't tell two such names apart
        return "_".join(f"{ord(character):x}" for character in name)
    return re.sub(r"\W+", "_", name)


@dataclass(frozen=True, slots=True)
class ChatLine:
    """A comment's links to earlier lines of a chat.

    Attributes:
        index: Its index in the conversation.
        speaker: The writer's name, case-folded.
        text: The raw text.
        masked_text: The result of `mask_names`, whose length doesn't depend on recent names.
        parent: The index of the line that it continues, if that isn't simply the previous one.
        partner: The speaker whom it answers, if that is known.
        joined_fragments: The speaker's run of very short lines that ends here, if there is one.
    """

    index: int
    speaker: str | None
    text: str
    masked_text: str
    parent: int | None = None
    partner: str | None = None
    joined_fragments: str = ""

    def mentions(self, speaker: str | None) -> bool:
        """Return whether `speaker` is named with "@", or by the first or the last word."""
        text = self.text.casefold()
        spellings = (
            [name for name in (speaker, join_name(speaker)) if name in text] if speaker else []
        )
        if not spellings:
            return False
        words = [word.rstrip(".-") for word in _NAME.findall(text)]
        is_at_mention = any(re.search(rf"@{re.escape(name)}(?!\w)", text) for name in spellings)
        return is_at_mention or speaker in (*words[:1], *words[-1:])


class ChatTracker:
    """Links each line of a chat to the exchange that it belongs to, from earlier lines alone.

    Args:
        platform: The conversation's platform. If it is None, short lines are taken for a chat.
    """

    def __init__(self, platform: str | None) -> None:
        self._platform = platform
        self._lines: deque[ChatLine] = deque(maxlen=RECENT_LINES)  # latest first

    def link_line(self, index: int, utterance: Utterance) -> ChatLine:
        """Find the parent of a comment, without recording it.

        Args:
            index: The index that the comment would have.
            utterance: The next comment.

        Returns:
            The line to pass to `add_line`.
        """
        speaker = utterance.speaker and utterance.speaker.casefold()
        line = ChatLine(index, speaker, utterance.text, self.mask_names(utterance.text))
        if not line.speaker or not self._is_chat(line):
            return line
        parent, partner = self._find_parent(line)
        return replace(
            line, parent=parent, partner=partner, joined_fragments=self._join_fragments(line)
        )

    def add_line(self, line: ChatLine) -> None:
        """Record the result of `link_line`."""
        self._lines.appendleft(line)

    def mask_names(self, text: str) -> str:
        """Replace a recent speaker's name, after "@" or as an opening address, by "@user"."""
        folded_text = text.casefold()
        names = {
            line.speaker for line in self._lines if line.speaker and line.speaker in folded_text
        }
        for name in map(re.escape, sorted(names, key=lambda name: (-len(name), name))):
            text = re.sub(rf"@{name}(?!\w)|^{name}(?=[:,] )", "@user", text, flags=re.IGNORECASE)
        return text

    def _is_chat(self, line: ChatLine) -> bool:
        if self._platform is not None:
            return self._platform in CHAT_PLATFORMS
        return all(len(other.masked_text) <= MAX_LINE_CHARACTERS for other in (line, *self._lines))

    def _find_parent(self, line: ChatLine) -> tuple[int | None, str | None]:
        for other in self._lines:
            if other.speaker != line.speaker and line.mentions(other.speaker):
                return other.index, other.speaker
        latest_indexes: dict[str | None, int] = {}  # of those who wrote since this speaker did
        for other in self._lines:
            if other.speaker == line.speaker:
                if other.partner is not None:
                    return latest_indexes.get(other.partner, other.index), other.partner
                speaker_count = len({recent.speaker for recent in self._lines})
                is_interleaved = (
                    self._platform is not None or speaker_count >= MIN_INTERLEAVED_SPEAKERS
                )
                return (other.index if is_interleaved and len(latest_indexes) > 1 else None), None
            if other.partner == line.speaker or other.mentions(line.speaker):
                return other.index, other.speaker
            latest_indexes.setdefault(other.speaker, other.index)
        return None, None

    def _join_fragments(self, line: ChatLine) -> str:
        fragments: list[ChatLine] = []
        for other in (line, *self._lines):
            if fragments and fragments[-1].index - other.index > MAX_FRAGMENT_GAP:
                break
            if other.speaker == line.speaker:
                is_fragment = (
                    len(other.masked_text.split()) <= MAX_FRAGMENT_WORDS
                    and ">" not in other.masked_text
                )
                if not is_fragment or len(fragments) == MAX_FRAGMENTS:
                    break
                fragments.append(other)
        return " ".join(other.masked_text for other in reversed(fragments)) if fragments[1:] else ""
