"""Streams SmolLM2's answer to a question. The weights come from Hugging Face."""

import argparse
import itertools
import time
from collections.abc import Iterator

import numpy as np
import torch
import transformers
from decoder import Decoder

import pumice

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPACITY = 512
QUESTION = "Why does pumice float on water?"


def load_model() -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def sensitive_modules(module: torch.nn.Module) -> list[str]:
    """The projections that lose most at 4 bits. They hold about a fifth of the weights."""
    return [name for name, _ in module.named_modules() if name.endswith(("v_proj", "down_proj"))]


def prompt_tokens(tokenizer: transformers.PreTrainedTokenizerBase, question: str) -> list[int]:
    messages = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


def generate(program: pumice.Program, prompt: list[int]) -> Iterator[int]:
    """The most likely next token, again and again until the cache is full."""
    start, ids = 0, prompt
    while start + len(ids) <= CAPACITY:
        token = int(program(np.array([ids]), np.array(start)).argmax())
        yield token
        start, ids = start + len(ids), [token]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("--tokens", type=int, default=128, help="the longest answer")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--quantize", choices=["int8", "int4"])
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = prompt_tokens(tokenizer, options.question)
    if len(prompt) > CAPACITY:
        parser.error(f"the question takes {len(prompt)} tokens, and the cache holds {CAPACITY}")
    decoder = Decoder(load_model(), CAPACITY)
    program = pumice.lower(
        decoder.export(),
        target="native",
        precision=options.precision,
        quantize=options.quantize,
        int8_modules=sensitive_modules(decoder) if options.quantize == "int4" else [],
        require_gpu=True,
    )
    print(f"Device: {program.device}\n")

    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    times = [time.perf_counter()]
    for token in itertools.islice(generate(program, prompt), options.tokens):
        times.append(time.perf_counter())
        streamer.put(np.array([token]))
        if token == tokenizer.eos_token_id:
            break
    streamer.end()
    if len(times) > 2:
        print(f"\nPrompt: {len(prompt)} tokens in {times[1] - times[0]:.2f} s")
        print(f"Answer: {(len(times) - 2) / (times[-1] - times[1]):.1f} tokens/s")


if __name__ == "__main__":
    main()
