import random

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

from hierconv.training.distillation.vocabulary import (
    adapt_byte_level_vocabulary,
    coarsen_embeddings,
    shrink_identity_embeddings,
)

WORDS = ["the", "edit", "is", "wrong", "source", "café", "don't", "1911", "(see", "above)"]


@pytest.fixture
def tokenizer():
    backend = ByteLevelBPETokenizer()
    text = " ".join([*WORDS, *map(str.title, WORDS), "Muslim", "white"])
    backend.train_from_iterator([text] * 2, special_tokens=["<pad>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, pad_token="<pad>")


@pytest.fixture
def encoder(tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 0}
    return BertModel(BertConfig(vocab_size=len(tokenizer), **sizes))


def embed_text(encoder, tokenizer, text):
    return encoder.get_input_embeddings().weight[tokenizer(text)["input_ids"]].detach().clone()


def test_smaller_vocabulary_keeps_embeddings_of_lowercase_text(encoder, tokenizer):
    generator = random.Random(0)
    words = [*WORDS, "unseen", "edits", "whitelist", "ありがとう"]
    texts = [" ".join(generator.choices(words, k=8)) for _ in range(30)]
    expected = [embed_text(encoder, tokenizer, text) for text in texts]
    adapted = adapt_byte_level_vocabulary(encoder, tokenizer)
    assert "ĠEdit" in tokenizer.get_vocab().keys() - adapted.get_vocab().keys()
    for text, vectors in zip(texts, expected, strict=True):
        assert torch.equal(embed_text(encoder, adapted, text), vectors)


@pytest.mark.parametrize("text", ["muslim", "a muslim's", "anti-muslim", '"muslim"', "(muslim)"])
def test_identity_term_is_one_token_in_any_position(encoder, tokenizer, text):
    expected = embed_text(encoder, tokenizer, " Muslim")
    adapted = adapt_byte_level_vocabulary(encoder, tokenizer)
    index = [token.lstrip("Ġ") for token in adapted.tokenize(text)].index("Xmuslim")
    assert torch.equal(embed_text(encoder, adapted, text)[index : index + 1], expected)


def test_shrinking_brings_identity_terms_closer_and_changes_no_other_word(encoder, tokenizer):
    adapted = adapt_byte_level_vocabulary(encoder, tokenizer)
    original = embed_text(encoder, adapted, "edit muslim gay french")
    shrink_identity_embeddings(encoder, adapted)
    actual = embed_text(encoder, adapted, "edit muslim gay french")
    distance_ratios = torch.pdist(actual[1:]) / torch.pdist(original[1:])
    assert ((distance_ratios > 0) & (distance_ratios < 0.5)).all()
    assert torch.equal(actual[0], original[0])


def test_shrinking_keeps_a_word_that_starts_with_an_identity_term(encoder, tokenizer):
    expected = embed_text(encoder, tokenizer, "the whitelist")
    adapted = adapt_byte_level_vocabulary(encoder, tokenizer)
    shrink_identity_embeddings(encoder, adapted)
    assert adapted.tokenize("the whitelist")[1] == "Ġwhite"
    assert torch.equal(embed_text(encoder, adapted, "the whitelist"), expected)


def test_coarsening_rounds_rare_tokens_but_no_frequent_token_or_identity_term(encoder, tokenizer):
    adapted = adapt_byte_level_vocabulary(encoder, tokenizer)
    original = embed_text(encoder, adapted, " edit muslim source")
    coarsen_embeddings(encoder, adapted, [" edit edit edit is"])
    actual = embed_text(encoder, adapted, " edit muslim source")
    assert torch.equal(actual[:2], original[:2])
    assert len(actual[2].unique()) <= 5
    assert torch.cosine_similarity(actual[2], original[2], dim=0) > 0.85


def test_added_token_keeps_its_embedding(encoder, tokenizer):
    tokenizer.add_tokens(["<MOD>"])
    encoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    expected = embed_text(encoder, tokenizer, "the<MOD>")
    adapted = adapt_byte_level_vocabulary(encoder, tokenizer)
    assert torch.equal(embed_text(encoder, adapted, "the<MOD>"), expected)
