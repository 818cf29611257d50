"""From comments to model texts and contexts. Every model type and backend shares it."""

from dataclasses import dataclass
from functools import cached_property

from .chat import ChatLine, ChatTracker
from .contexts import Context, ContextIndex
from .conversation import Conversation, Utterance
from .embedded_text import find_embedded_texts, find_quoted_sentences
from .normalization import fold_text, get_normalized_text, get_raw_text

QUOTE_SEARCH_COMMENTS = 200  # besides its context, a quote is looked for in this many comments


@dataclass(frozen=True)
class PreprocessedConversation:
    """A conversation with its normalized texts, and one context per score to compute."""

    conversation: Conversation
    texts: list[str]  # normalized; empty for a comment that is in no context
    contexts: list[Context]  # comment indexes, latest first
    abuse_texts: list[tuple[str, ...]]  # per context: its comment's texts for the abuse head


class Preprocessor:
    """The settings and steps that precede tokenization."""

    context_window: int
    follow_replies: bool
    text_version = 1
    raw_text = False  # whether normalization is skipped; only with text version 1
    max_characters = 100_000  # per comment

    def preprocess(
        self, conversation: Conversation, last_only: bool = False
    ) -> PreprocessedConversation:
        """Normalize each comment once, and build the contexts.

        Args:
            conversation: A validated conversation.
            last_only: Whether to keep only the last comment's context.

        Returns:
            The texts of all comments, and one context per score to compute.
        """
        state = self.build_state(conversation)
        scored = state.comments[-1:] if last_only else state.comments
        return PreprocessedConversation(
            conversation,
            [comment.text for comment in state.comments],
            [comment.context for comment in scored],
            [comment.abuse_texts for comment in scored],
        )

    def build_state(self, conversation: Conversation) -> "ConversationState":
        """Return a `ConversationState` that holds every comment of `conversation`."""
        state = ConversationState(self, conversation.platform)
        for utterance in conversation.utterances:
            state.append(state.prepare(utterance))
        return state

    def get_model_text(self, utterance: Utterance) -> str:
        """Return the text that the model reads for a comment.

        Args:
            utterance: The comment as it was posted.

        Returns:
            Its normalized or raw text. An empty string excludes the comment from every context.
        """
        get_text = get_raw_text if self.raw_text else get_normalized_text
        return get_text(utterance, self.max_characters)


@dataclass(frozen=True)
class PreparedComment:
    """A comment with everything that its scores depend on."""

    utterance: Utterance
    text: str
    context: Context
    abuse_texts: tuple[str, ...] = ()
    chat_line: ChatLine | None = None

    @cached_property
    def searchable_text(self) -> str:
        """The letters and digits in which a later comment's quotes are looked for."""
        return fold_text(" ".join((self.text, *self.abuse_texts)))


class ConversationState:
    """Preprocesses a conversation one comment at a time, so no comment depends on a later one.

    Args:
        preprocessor: The model's settings.
        platform: The conversation's platform, if it is known.
    """

    def __init__(self, preprocessor: Preprocessor, platform: str | None = None) -> None:
        self.comments: list[PreparedComment] = []
        self.context_index = ContextIndex(preprocessor.follow_replies)
        self._preprocessor = preprocessor
        self._chat = ChatTracker(platform)

    def prepare(self, utterance: Utterance) -> PreparedComment:
        """Preprocess `utterance` as the next comment, without changing the state."""
        preprocessor, window = self._preprocessor, self._preprocessor.context_window
        if preprocessor.text_version == 1 or utterance.kind == "notice":
            text = preprocessor.get_model_text(utterance)
            context = self.context_index.preview_context(utterance, bool(text), window)
            return PreparedComment(utterance, text, context)
        line = self._chat.link_line(len(self.comments), utterance)
        context = self.context_index.preview_context(utterance, False, window, line.parent)
        text, abuse_texts = self._split_own_text(line, context)
        if text:
            context = (len(self.comments), *context[: window - 1])
        if line.joined_fragments:
            abuse_texts.append(self._normalize(line.joined_fragments))
        return PreparedComment(utterance, text, context, tuple(filter(None, abuse_texts)), line)

    def append(self, comment: PreparedComment) -> None:
        """Add the result of `prepare`."""
        line = comment.chat_line
        self.context_index.add(comment.utterance, bool(comment.text), line.parent if line else None)
        self.comments.append(comment)
        if line:
            self._chat.add_line(line)

    def mask_names(self, text: str) -> str:
        """Return raw `text` with the recent speakers' names masked, as `prepare` masks them."""
        return self._chat.mask_names(text) if self._preprocessor.text_version > 1 else text

    def _split_own_text(self, line: ChatLine, ancestors: Context) -> tuple[str, list[str]]:
        """Return the text for the forecast, and the texts for the abuse head."""

        def is_earlier(text: str) -> bool:
            candidates = [self.comments[index] for index in ancestors]
            candidates += self.comments[-QUOTE_SEARCH_COMMENTS:]
            letters = fold_text(text)
            return bool(letters) and any(letters in other.searchable_text for other in candidates)

        raw_text = line.text
        own_text = self._preprocessor.get_model_text(Utterance(line.masked_text))
        # Normalization keeps some or all of a quote that is a comment's only line.
        if (
            "\n" not in raw_text.strip()
            and find_quoted_sentences(raw_text)
            and is_earlier(own_text)
        ):
            own_text = ""
        embedded_texts = find_embedded_texts(raw_text, own_text, self._normalize, is_earlier)
        return own_text, [own_text, *embedded_texts]

    def _normalize(self, text: str) -> str:
        return self._preprocessor.get_model_text(Utterance(self.mask_names(text)))
