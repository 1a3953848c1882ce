"""Streams SmolLM2's answer to a question. The weights come from Hugging Face."""

import argparse
import time

import numpy as np
import torch
import transformers
from write_program import MODEL

import pumice

CONTEXT = 1024
QUESTION = "Why does pumice float on water?"


def load_model() -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def prompt_tokens(tokenizer: transformers.PreTrainedTokenizerBase, question: str) -> list[int]:
    messages = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("--tokens", type=int, default=128, help="the longest answer")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--quantize", choices=["int8", "int4"])
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = prompt_tokens(tokenizer, options.question)
    if len(prompt) > CONTEXT:
        parser.error(f"the question takes {len(prompt)} tokens, and the cache holds {CONTEXT}")
    program = pumice.language.lower(
        load_model(),
        CONTEXT,
        target="native",
        precision=options.precision,
        quantize=options.quantize,
        require_gpu=True,
    )
    print(f"Device: {program.device}\n")

    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    generator = pumice.language.Generator(program)
    times = [time.perf_counter()]
    for token in generator.generate(
        prompt, max_tokens=options.tokens, temperature=options.temperature
    ):
        times.append(time.perf_counter())
        streamer.put(np.array([token]))
    streamer.end()
    if len(times) > 2:
        print(f"\nPrompt: {len(prompt)} tokens in {times[1] - times[0]:.2f} s")
        print(f"Answer: {(len(times) - 2) / (times[-1] - times[1]):.1f} tokens/s")


if __name__ == "__main__":
    main()
