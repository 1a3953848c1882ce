"""pumice.language: a causal model's entry points, cache and sampling."""

import numpy as np
import pytest
import torch
import transformers
from harness import assert_matches

import pumice
from pumice import language
from pumice.language._decoder import Sampler

CONTEXT, VOCABULARY = 24, 50
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
    "bos_token_id": None,
    "eos_token_id": None,
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SIZES),
    "qwen": lambda: transformers.Qwen3Config(**SIZES, head_dim=16),
    "gemma": lambda: transformers.Gemma3TextConfig(
        **SIZES, head_dim=16, sliding_window=5, layer_types=["sliding_attention", "full_attention"]
    ),
    "gpt2": lambda: transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=32, n_layer=1, n_head=4, initializer_range=0.3
    ),
}


def model_of(name):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[name]()).eval()


def logits_after(model, tokens):
    with torch.no_grad():
        return model(torch.as_tensor(tokens)[None]).logits[0, -1].float().numpy()


def greedy_after(model, tokens, count):
    text = list(tokens)
    for _ in range(count):
        text.append(int(logits_after(model, text).argmax()))
    return text[len(tokens) :]


def read_in_pieces(program):
    """Gives each text that was read, with its logits. The last goes back to an earlier place."""
    text = np.random.default_rng(0).integers(VOCABULARY, size=CONTEXT)
    for start, end in [(0, 9), (9, 10), (10, 11), (11, CONTEXT), (3, 4)]:
        entry_point = program["step" if end - start == 1 else "prompt"]
        yield text[:end], entry_point(text[start:end], start)


@pytest.mark.parametrize("name", CONFIGS)
def test_the_cache_gives_the_logits_of_the_whole_text(name, caplog):
    model = model_of(name)
    program = language.lower(model, CONTEXT, gives="logits", require_gpu=True)
    assert "Guards refuse" not in caplog.text
    for text, logits in read_in_pieces(program):
        assert_matches(logits, logits_after(model, text))


@pytest.mark.parametrize("cpu_ops", [[], ["aten.scaled_dot_product_attention"]])
def test_a_bfloat16_checkpoint_runs_in_halves(cpu_ops):
    model = model_of("llama").bfloat16()
    program = language.lower(model, CONTEXT, gives="logits", precision="fp16", cpu_ops=cpu_ops)
    for text, logits in read_in_pieces(program):
        assert_matches(logits, logits_after(model, text), tolerance=0.05)


def test_an_int8_cache_is_small_close_and_never_widened_in_memory():
    model, context = model_of("qwen"), 2048
    options = {"prompt_length": 16, "gives": "logits", "require_gpu": True}
    program = language.lower(model, context, cache="int8", **options)
    for text, logits in read_in_pieces(program):
        assert_matches(logits, logits_after(model, text), tolerance=0.05)
    one_layers_keys = 2 * context * 16
    assert len(program.save_state()) < 1.3 * 4 * one_layers_keys
    # As floats they would take four times as many bytes.
    assert program.report["entry_points"]["step"]["activation_bytes"] < 2 * one_layers_keys


@pytest.fixture(scope="module")
def llama():
    model = model_of("llama").train()
    program = language.lower(model, CONTEXT, prompt_length=6, require_gpu=True)
    assert model.training
    return model.eval(), program


PROMPT = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9]


def test_greedy_tokens_are_pytorchs_until_the_context_is_full(llama):
    model, program = llama
    generator = language.Generator(program)
    expected = greedy_after(model, PROMPT, CONTEXT - len(PROMPT))
    assert list(generator.generate(PROMPT)) == expected
    assert generator.tokens == PROMPT + expected

    generator.rewind(4)
    generator.stop_tokens = {(expected := greedy_after(model, [*PROMPT[:4], 7], 3))[-1]}
    assert list(generator.generate([7])) == expected[: expected.index(expected[-1]) + 1]


def test_a_step_brings_back_one_token(llama):
    step = llama[1].fork()["step"]
    step(np.array([3]), 0, np.float32(1), np.int64(5), np.float32(0.9))
    assert step.last_call.downloaded_bytes <= 16


def test_a_prompt_past_the_context_is_refused_and_changes_nothing(llama):
    generator = language.Generator(llama[1])
    list(generator.generate(PROMPT, max_tokens=2))
    before = generator.save()
    for prompt, message in [([1] * 10, "does not fit"), ([VOCABULARY], "not among")]:
        with pytest.raises(pumice.UsageError, match=message):
            generator.generate(prompt)
    assert generator.save() == before

    program, settings = llama[1].fork(), (np.float32(0), np.int64(0), np.float32(1))
    program["prompt"](np.array(PROMPT[:6]), 0, *settings)
    before = program.save_state()
    for name, count, start in [("prompt", 6, CONTEXT - 5), ("step", 1, CONTEXT), ("step", 1, -1)]:
        with pytest.raises(pumice.Error, match="start"):
            program[name](np.ones(count, np.int64), start, *settings)
    assert program.save_state() == before


def test_a_seed_or_a_saved_text_gives_the_same_tokens_again(llama):
    first, second = language.Generator(llama[1]), language.Generator(llama[1])
    begun = list(first.generate(PROMPT[:3], temperature=3, seed=1, max_tokens=9))
    saved = first.save()
    rest = list(first.generate(temperature=3))
    assert list(second.generate(PROMPT[:3], temperature=3, seed=2, max_tokens=9)) != begun
    second.restore(saved)
    assert list(second.generate(temperature=3)) == rest
    second.rewind()
    assert list(second.generate(PROMPT[:3], temperature=3, seed=1)) == begun + rest
    with pytest.raises(pumice.UsageError, match="save gave"):
        second.restore(b"\xff" * 100)


def test_tokens_are_drawn_as_transformers_would():
    logits = torch.tensor([0.5, 2.0, -torch.inf, 1.0, -1.0, 1.5, 0.0, -30.0])
    example = (logits, torch.tensor(1.0), torch.tensor(1), torch.tensor(1.0))
    program, draws = pumice.lower(torch.export.export(Sampler(), example), require_gpu=True), 600
    program.seed(0)
    for temperature, top_k, top_p in [(2.0, 0, 1.0), (0.7, 3, 1.0), (1.0, 0, 0.7), (3.0, 4, 0.6)]:
        scores = transformers.TemperatureLogitsWarper(temperature)(None, logits[None])
        scores = transformers.TopKLogitsWarper(top_k or len(logits))(None, scores)
        expected = transformers.TopPLogitsWarper(top_p)(None, scores)[0].softmax(0) * draws
        call = (logits, torch.tensor(temperature), torch.tensor(top_k), torch.tensor(top_p))
        counts = torch.cat([program(*call) for _ in range(draws)]).bincount(minlength=len(logits))
        assert ((counts - expected).abs() <= 4 * expected.sqrt()).all()


def test_both_entry_points_share_calibrated_weights():
    texts = np.random.default_rng(0).integers(VOCABULARY, size=(4, CONTEXT))
    options = {"quantize": "int4", "precision": "fp16", "calibration_tokens": texts}
    program = language.lower(model_of("llama"), CONTEXT, prompt_length=16, **options)
    prompt, step = (program.report["entry_points"][name]["weights"] for name in program)
    assert prompt == step
    assert all("calibration" in weight["reason"] for weight in prompt if "proj" in weight["name"])
    assert len(list(language.Generator(program).generate(PROMPT, max_tokens=3))) == 3


def test_what_cannot_be_lowered_is_refused_with_the_reason():
    with pytest.raises(pumice.UsageError, match="to the model's 1024"):
        language.lower(model_of("gpt2"), 1025)
    with pytest.raises(pumice.UsageError, match="causal model"):
        language.lower(torch.nn.Linear(2, 2), CONTEXT)
    config = transformers.MambaConfig(vocab_size=VOCABULARY, hidden_size=8, num_hidden_layers=1)
    with pytest.raises(pumice.UnsupportedError, match="other than keys and values"):
        language.lower(transformers.MambaForCausalLM(config), CONTEXT)
