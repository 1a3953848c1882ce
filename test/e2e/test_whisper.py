"""The Whisper example against transformers' own generation."""

import itertools
import wave

import numpy as np
import pytest
import recognizer
import torch
import transcribe
import transformers

import pumice


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_wav_file_is_read_at_any_width_and_rate(tmp_path, width):
    def tone(rate):
        return 0.9 * np.sin(np.arange(rate) * 2 * np.pi * 440 / rate)

    levels = np.round(tone(44100) * 2 ** (8 * width - 1)).astype("<i4") + 128 * (width == 1)
    with wave.open(str(tmp_path / "tone.wav"), "wb") as file:
        file.setparams((2, width, 44100, 0, "NONE", ""))
        file.writeframes(levels.repeat(2).view(np.uint8).reshape(-1, 4)[:, :width].tobytes())
    samples = transcribe.read_sound(tmp_path / "tone.wav", 16000)
    np.testing.assert_allclose(samples, tone(16000), atol=0.01)


def test_a_small_random_model_gives_pytorchs_tokens():
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.WhisperConfig(
        d_model=16,
        vocab_size=60,
        pad_token_id=0,
        max_source_positions=50,
        max_target_positions=12,
        init_std=0.5,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    model.generation_config.begin_suppress_tokens = None
    features = transformers.WhisperFeatureExtractor(chunk_length=1)
    program = pumice.lower(recognizer.export(model, features), require_gpu=True)

    sound = transcribe.read_sound(transcribe.SPEECH, 16000)
    for piece in (sound[:16000], sound[16000:32000]):
        tokens = [1, 2, *recognizer.tokens_of(program, piece, [1, 2], 12)]
        heard = features(piece, sampling_rate=16000, return_tensors="pt").input_features
        scores = model(heard, decoder_input_ids=torch.tensor([tokens[:-1]])).logits[0]
        assert tokens[2:] == scores.argmax(-1)[1:].tolist()
        assert len(set(tokens[2:])) > 1
    assert program.last_call.uploaded_bytes + program.last_call.downloaded_bytes < 1000


@pytest.mark.network
@pytest.mark.slow
def test_whisper_tiny_gives_pytorchs_tokens():
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features, tokenizer = processor.feature_extractor, processor.tokenizer
    sound = transcribe.read_sound(transcribe.SPEECH, 16000)
    heard = features(sound, sampling_rate=16000, return_tensors="pt").input_features
    expected = model.generate(heard, language="en", task="transcribe")[0].tolist()
    assert "stones are so light" in tokenizer.decode(expected)

    program = pumice.lower(recognizer.export(model, features), target="native", require_gpu=True)
    tokenizer.set_prefix_tokens("en", "transcribe", predict_timestamps=False)
    piece = np.pad(sound, (0, features.n_samples - len(sound)))
    tokens = recognizer.tokens_of(program, piece, tokenizer.prefix_tokens, 448)
    assert list(itertools.takewhile(tokenizer.eos_token_id.__ne__, tokens)) == expected
