import pytest
import torch
from transformers import AutoConfig, AutoModel

from hierconv.training.distillation.packing import average_tokens, encode_packed_tokens


@pytest.mark.parametrize("model_type", ["bert", "roberta"])
@pytest.mark.parametrize("seed", range(3))
def test_packed_windows_have_the_states_of_separate_windows(model_type, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = AutoConfig.for_model(model_type, vocab_size=50, initializer_range=0.2, **sizes)
    encoder = AutoModel.from_config(config).eval()
    lengths = torch.randint(1, 13, (20,))
    mask = (torch.arange(12) < lengths[:, None]).long()
    input_ids = torch.randint(3, 50, mask.shape)
    expected = [
        encoder(ids[None, :length])[0][0] for ids, length in zip(input_ids, lengths, strict=True)
    ]
    row_counts = []
    encoder.register_forward_pre_hook(lambda _, inputs: row_counts.append(len(inputs[0])))
    actual = encode_packed_tokens(encoder, input_ids, mask)[-1]
    torch.testing.assert_close(actual, torch.cat(expected), atol=1e-4, rtol=0)
    means = torch.stack([states.mean(0) for states in expected])
    torch.testing.assert_close(average_tokens(actual, mask), means, atol=1e-4, rtol=0)
    assert row_counts[0] < len(lengths)
