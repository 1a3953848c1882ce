"""Speaks with a published Piper voice, which is an ONNX file, and writes a WAV file.

Neither PyTorch nor the `onnx` package is used. Text of your own needs the `espeak-ng` command.
"""

import argparse
import json
import shutil
import subprocess
import sys
import unicodedata
import wave
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import pumice

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "A small compiler can speak, on any graphics card."
PHONEMES = "ɐ smˈɔːl kəmpˈaɪlɚ kæn spˈiːk, ˌɔn ˌɛni ɡɹˈæfɪks kˈɑːɹd."  # noqa: RUF001


def phonemes_of(text: str, language: str) -> str:
    if shutil.which("espeak-ng") is None:
        sys.exit("Text needs the espeak-ng command. Install it, or give --phonemes in IPA.")
    command = ["espeak-ng", "-q", "--ipa", "-v", language, "--stdin"]
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    # It prints a line for each clause, without the punctuation at which the voice pauses.
    return ", ".join(done.stdout.strip().splitlines()) + "."


def ids_of(phonemes: str, table: dict[str, list[int]]) -> list[int]:
    """A voice takes a start mark, each sound followed by a gap, and an end mark."""
    sounds = [sound for sound in unicodedata.normalize("NFD", phonemes) if sound in table]
    return [number for sound in ["^", *sounds] for number in table[sound] + table["_"]] + table["$"]


def speak(program: pumice.Program, settings: dict[str, Any], phonemes: str) -> np.ndarray:
    ids = np.array([ids_of(phonemes, settings["phoneme_id_map"])], np.int64)
    scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    call = [ids, np.array([ids.shape[1]], np.int64), np.array(scales, np.float32)]
    if settings["num_speakers"] > 1:
        call.append(np.zeros(1, np.int64))
    samples: np.ndarray = program(*call)
    return samples.ravel()


def write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    loudest = max(float(np.abs(samples).max()), 0.01)
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes((samples * (32767 / loudest)).astype("<i2").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    said = parser.add_mutually_exclusive_group()
    said.add_argument("text", nargs="?")
    said.add_argument("--phonemes", default=PHONEMES, help="what to say, in IPA")
    parser.add_argument("--voice", type=Path, help="a voice's .onnx, with its .onnx.json beside it")
    parser.add_argument("-o", "--output", type=Path, default=Path("speech.wav"))
    options = parser.parse_args()

    voice = options.voice or hf_hub_download(REPOSITORY, VOICE)
    notes = f"{voice}.json" if options.voice else hf_hub_download(REPOSITORY, f"{VOICE}.json")
    settings = json.loads(Path(notes).read_bytes())
    phonemes = options.phonemes
    if options.text:
        phonemes = phonemes_of(options.text, settings["espeak"]["voice"])

    program = pumice.lower(voice, target="native", require_gpu=True)
    samples, rate = speak(program, settings, phonemes), settings["audio"]["sample_rate"]
    write_wav(options.output, samples, rate)
    print(f"Wrote {len(samples) / rate:.1f} s of speech to {options.output}")
    print(f"Device: {program.device}")


if __name__ == "__main__":
    main()
