"""Adapts a pretrained vocabulary and its embeddings to normalized text and to identity terms."""

import json
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, normalizers
from torch.nn.functional import normalize
from transformers import PreTrainedTokenizerFast

from hierconv.models.identities import IDENTITY_GROUPS, IDENTITY_TERMS
from hierconv.models.quantization import quantize_rows

IDENTITY_DEVIATION_KEPT = 0.05  # of a term's embedding from the mean of its group
SPACE_MARKER = "Ġ"  # a leading space, in a byte-level vocabulary
# It marks a whole term, whose token then differs from the start of "whitelist" or "transgress".
TERM_MARKER = "X"
# The largest code of the rarest tokens that together make up this fraction of the text.
MAX_CODE_BY_TOKEN_FRACTION = {0.005: 2, 0.05: 4, 0.2: 8, 0.5: 16}
POSITION_EMBEDDING_STEP = 1 / 128
_TERM_GROUPS = [
    [word + ending for word in group] for group in IDENTITY_GROUPS for ending in ("", "s")
]
_UPPERCASE_LETTER = re.compile("[A-Z]")


@torch.no_grad()
def adapt_byte_level_vocabulary(encoder: Any, tokenizer: Any) -> Any:
    """Remove the tokens that lowercase text can't contain, and give each identity term a token.

    Args:
        encoder: Its word embeddings are replaced.
        tokenizer: Its tokenizer.

    Returns:
        The new tokenizer, or `tokenizer` if it isn't a byte-level BPE such as RoBERTa's.
    """
    definition = json.loads(tokenizer.backend_tokenizer.to_str())
    if (definition["pre_tokenizer"] or {}).get("type") != "ByteLevel":
        return tokenizer
    model, weight = definition["model"], encoder.get_input_embeddings().weight
    added_tokens = tokenizer.get_added_vocab()
    vectors = {
        token: weight[token_id]
        for token, token_id in sorted(tokenizer.get_vocab().items(), key=lambda item: item[1])
        if len(token) == 1 or token in added_tokens or not _UPPERCASE_LETTER.search(token)
    }
    for term in IDENTITY_TERMS:
        spellings = tokenizer([f" {term}", f" {term.title()}"], add_special_tokens=False)
        vector = weight[min(spellings["input_ids"], key=len)].mean(0)
        vectors[TERM_MARKER + term] = vectors[SPACE_MARKER + TERM_MARKER + term] = vector
    model["vocab"] = {token: token_id for token_id, token in enumerate(vectors)}
    model["merges"] = [pair for pair in model["merges"] if "".join(pair) in vectors]
    model["ignore_merges"] = True  # a word that is in the vocabulary is one token
    for token in definition["added_tokens"]:
        token["id"] = model["vocab"][token["content"]]
    encoder.resize_token_embeddings(len(vectors), mean_resizing=False).weight.copy_(
        torch.stack(list(vectors.values()))
    )
    backend = Tokenizer.from_str(json.dumps(definition))
    terms = "|".join(IDENTITY_TERMS)
    # The temporary space is there because the tokenizer panics on an insertion at index 0.
    backend.normalizer = normalizers.Sequence(
        [
            normalizers.Prepend(" "),
            normalizers.Replace(Regex(rf"(?<![a-z])(?=(?:{terms})\b)"), TERM_MARKER),
            normalizers.Replace(Regex(r"\A "), ""),
        ]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        **tokenizer.special_tokens_map,
    )


@torch.no_grad()
def shrink_identity_embeddings(encoder: Any, tokenizer: Any) -> None:
    """Move the embeddings of identity terms toward their mean, so that a swap changes little."""
    weight = encoder.get_input_embeddings().weight
    for group in _TERM_GROUPS:
        if rows := list(find_term_ids(tokenizer, group).values()):
            vectors = weight[rows].mean(0).lerp(weight[rows], IDENTITY_DEVIATION_KEPT)
            weight[rows] = normalize(vectors) * weight[rows].norm(dim=1).mean()


@torch.no_grad()
def coarsen_embeddings(encoder: Any, tokenizer: Any, texts: Sequence[str]) -> None:
    """Round the embeddings so that a wheel compresses: more, the rarer a token is in `texts`."""
    positions = encoder.embeddings.position_embeddings.weight
    positions.div_(POSITION_EMBEDDING_STEP).round_().mul_(POSITION_EMBEDDING_STEP)
    weight = encoder.get_input_embeddings().weight
    token_ids = chain.from_iterable(tokenizer(list(texts), verbose=False)["input_ids"])
    counts, rows = torch.tensor(list(token_ids)).bincount(minlength=len(weight)).sort(stable=True)
    fractions = counts.cumsum(0) / counts.sum()
    # Rounding would move identity terms apart.
    term_ids = list(find_term_ids(tokenizer, IDENTITY_TERMS).values())
    is_pending = ~torch.isin(rows, torch.tensor(term_ids))
    for fraction, max_code in MAX_CODE_BY_TOKEN_FRACTION.items():
        rare_rows = rows[is_pending & (fractions < fraction)]
        codes, scales = quantize_rows(weight[rare_rows], max_code)
        weight[rare_rows] = codes * scales[:, None]
        is_pending &= fractions >= fraction


def find_term_ids(tokenizer: Any, terms: Sequence[str]) -> dict[str, int]:
    """Return the id of each term that is one token, with and without a leading space."""
    spellings = [prefix + term for term in terms for prefix in ("", " ")]
    encodings = tokenizer(spellings, add_special_tokens=False)["input_ids"]
    return {
        spelling: ids[0]
        for spelling, ids in zip(spellings, encodings, strict=True)
        if len(ids) == 1 and ids[0] != tokenizer.unk_token_id
    }
