"""Writes down the speech in a WAV file with Whisper. The weights come from Hugging Face."""

import argparse
import itertools
import wave
from pathlib import Path

import numpy as np
import recognizer
import transformers

import pumice

SPEECH = Path(__file__).with_name("speech.wav")


def read_sound(path: Path, rate: int) -> np.ndarray:
    """One channel of float32 samples at `rate`, from a file of integer samples."""
    with wave.open(str(path)) as file:
        width, channels, own_rate = file.getsampwidth(), file.getnchannels(), file.getframerate()
        data = np.frombuffer(file.readframes(file.getnframes()), np.uint8)
    samples = data.reshape(-1, channels, width) @ 256.0 ** np.arange(1 - width, 1) / 128
    # Samples of one byte are offset, and wider ones are in two's complement.
    samples = (samples - 1 if width == 1 else (samples + 1) % 2 - 1).mean(1)
    count = round(len(samples) * rate / own_rate)
    if count not in (0, len(samples)):
        samples = np.fft.irfft(np.fft.rfft(samples, norm="forward"), count, norm="forward")
    return samples.astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", nargs="?", type=Path, default=SPEECH)
    parser.add_argument("--model", default="openai/whisper-tiny", help="a multilingual Whisper")
    parser.add_argument("--language", default="en")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    options = parser.parse_args()

    processor = transformers.WhisperProcessor.from_pretrained(options.model)
    features, tokenizer = processor.feature_extractor, processor.tokenizer
    try:
        sound = read_sound(options.sound, features.sampling_rate)
        tokenizer.set_prefix_tokens(options.language, "transcribe", predict_timestamps=False)
        prompt = tokenizer.prefix_tokens
    except (OSError, EOFError, ValueError, wave.Error) as error:
        parser.error(f"cannot transcribe {options.sound}, which must be a PCM WAV file: {error}")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(options.model).float()
    parts = recognizer.export(model, features)
    program = pumice.lower(parts, target="native", precision=options.precision, require_gpu=True)
    print(f"Device: {program.device}\n")

    for start in range(0, len(sound), features.n_samples):
        piece = sound[start : start + features.n_samples]
        piece = np.pad(piece, (0, features.n_samples - len(piece)))
        tokens = recognizer.tokens_of(program, piece, prompt, model.config.max_target_positions)
        text = itertools.takewhile(lambda token: token != tokenizer.eos_token_id, tokens)
        print(tokenizer.decode(list(text), clean_up_tokenization_spaces=False).strip())
    moved = program.last_call
    print(f"\nA step moves {moved.uploaded_bytes + moved.downloaded_bytes} bytes.")


if __name__ == "__main__":
    main()
