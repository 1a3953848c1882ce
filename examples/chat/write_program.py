"""Writes the one file that chat.c needs: a chat model, with its tokenizer's tables as metadata."""

import argparse
import json
from typing import Any

import transformers

import pumice

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What the ByteLevel pre-tokenizer splits by, as GPT-2 defined it.
WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def bytes_of_characters() -> dict[str, int]:
    """A byte-level vocabulary spells a visible byte as itself, and the others from U+0100 on."""
    hidden = [*range(33), *range(127, 161), 173]
    return {chr(256 + hidden.index(b) if b in hidden else b): b for b in range(256)}


def splits_of(step: dict[str, Any]) -> list[str]:
    match step:
        case {"type": "Sequence", "pretokenizers": steps}:
            return [pattern for inner in steps for pattern in splits_of(inner)]
        case {"type": "Digits", "individual_digits": individual}:
            return [r"\p{N}" if individual else r"\p{N}+"]
        case {"type": "ByteLevel", "add_prefix_space": False, "use_regex": uses_regex}:
            return [WORDS] if uses_regex else []
        case {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}:
            return [pattern.replace("\n", r"\n")]
    raise SystemExit(f"tokenizer.c cannot split text by {step}")


def tokenizer_tables(tokenizer: Any) -> dict[str, str]:
    described = json.loads(tokenizer.backend_tokenizer.to_str())
    model, normalizer = described["model"], described["normalizer"]
    is_byte_level = (
        model["type"] == "BPE" and (described["decoder"] or {}).get("type") == "ByteLevel"
    )
    if not is_byte_level or normalizer not in (None, {"type": "NFC"}):
        raise SystemExit("tokenizer.c knows only byte-level byte-pair encoding, after NFC at most")
    byte_of, ids = bytes_of_characters(), model["vocab"]
    spelled = {id: bytes(byte_of.get(c, 0) for c in token) for token, id in ids.items()}
    for added in described["added_tokens"]:
        spelled[added["id"]] = b"" if added["special"] else added["content"].encode()
    options = {"nfc": normalizer, "whole": model["ignore_merges"]}
    return {
        "tokenizer.tokens": "".join(
            spelled.get(id, b"").hex() + "\n" for id in range(max(spelled) + 1)
        ),
        "tokenizer.merges": "".join(
            f"{ids[a]} {ids[b]} {ids[a + b]}\n" for a, b in model["merges"]
        ),
        "tokenizer.splits": "".join(
            pattern + "\n" for pattern in splits_of(described["pre_tokenizer"])
        ),
        "tokenizer.options": " ".join(name for name, is_set in options.items() if is_set),
    }


def template_tables(tokenizer: Any) -> dict[str, str]:
    """The tokens that the chat template puts around questions and answers."""
    mark = "\ue000"
    messages = [{"role": role, "content": mark} for role in ("user", "assistant", "user")]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    opening, _, after_answer, after_question = text.split(mark)
    parts = {"opening": opening, "after_answer": after_answer, "after_question": after_question}
    return {
        f"chat.{name}": " ".join(map(str, tokenizer.encode(part, add_special_tokens=False)))
        for name, part in parts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the program to write")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--context", type=int, default=2048)
    parser.add_argument("--target", default="generic")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--quantize", choices=["int8", "int4"])
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    pumice.language.lower(
        transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32"),
        options.context,
        target=options.target,
        precision=options.precision,
        quantize=options.quantize,
        metadata=tokenizer_tables(tokenizer) | template_tables(tokenizer),
    ).save(options.output)


if __name__ == "__main__":
    main()
