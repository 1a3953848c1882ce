"""The chat example: a language model whose key-value cache is state."""

import pytest
import torch
import transformers
from decoder import Decoder
from harness import assert_matches


def test_the_cache_gives_the_logits_of_the_whole_text(pumice):
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    torch.export.save(Decoder(model, capacity=24).export(), pumice.folder / "decoder.pt2")
    program = pumice.lower("decoder.pt2", "--require-gpu").program

    first, second = torch.randint(50, (2, 1, 24))
    pieces = [(first, 0, 9), (first, 9, 10), (first, 10, 11), (first, 11, 24), (second, 0, 3)]
    calls = [(text[:, start:end], torch.tensor(start)) for text, start, end in pieces]
    for (text, _, end), results in zip(pieces, pumice.run(program, calls), strict=True):
        assert_matches(results["output_0"], model(text[:, :end]).logits[0, -1].detach().numpy())


@pytest.mark.slow
@pytest.mark.network
def test_smollm2_gives_pytorchs_greedy_tokens():
    import quality

    actual, expected = quality.greedy_tokens(quality.load_model())
    assert actual == expected


@pytest.mark.slow
@pytest.mark.network
def test_quantized_smollm2_is_small_and_nearly_as_good():
    import quality

    reference, measured = quality.qualities(quality.load_model())
    assert measured["fp32"].perplexity == pytest.approx(reference, rel=1e-4)
    assert measured["int8"].perplexity <= 1.02 * reference
    assert measured["int4 and int8"].perplexity <= 1.25 * reference
    assert measured["int4 and int8"].file_bytes <= 0.2 * measured["fp32"].file_bytes
