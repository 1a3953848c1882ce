"""Tokens a second at SmolLM2-135M's shape, for a 512-token prompt and for generation."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

import pumice
from bench.common import Row, chosen, output_of, real_gpu, row_of, time_program

PROMPT = 512
GENERATED = 128
ROUNDS = 5
CONFIG = transformers.LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
    rms_norm_eps=1e-5,
    tie_word_embeddings=True,
)
# For each kind of weights: Pumice's flags, and llama.cpp's type.
WEIGHTS = {"fp16": ([], "F16"), "int4": (["--quantize", "int4"], "Q4_0")}


def time_pumice(options: argparse.Namespace, model: torch.nn.Module, kind: str, work: Path) -> Row:
    archive, program, call = work / "model.pt2", work / "model.pumice", work / "call.npz"
    if not archive.exists():
        torch.export.save(pumice.language.export(model, PROMPT, gives="logits")["prompt"], archive)
    flags = ["--target", options.target, "--precision", "fp16", "--require-gpu", *WEIGHTS[kind][0]]
    output_of(options.pumice, "lower", archive, "-o", program, *flags)

    def timed(length: int, start: int) -> Row:
        np.savez(call, torch.randint(CONFIG.vocab_size, (length,)).numpy(), np.array(start))
        return time_program(options.pumice, program, call)

    # llama-bench generates from an empty cache, so its average token is the middle one.
    prompt, token = timed(PROMPT, 0), timed(1, GENERATED // 2)
    speeds = {"prompt": PROMPT * 1e3 / prompt["ms"], "generation": 1e3 / token["ms"]}
    return speeds | {"device": prompt["device"]}


def write_gguf(model: torch.nn.Module, type_name: str, path: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(CONFIG.vocab_size)
    writer.add_context_length(CONFIG.max_position_embeddings)
    writer.add_embedding_length(CONFIG.hidden_size)
    writer.add_feed_forward_length(CONFIG.intermediate_size)
    writer.add_block_count(CONFIG.num_hidden_layers)
    writer.add_head_count(CONFIG.num_attention_heads)
    writer.add_head_count_kv(CONFIG.num_key_value_heads)
    writer.add_layer_norm_rms_eps(CONFIG.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, CONFIG.num_hidden_layers)
    for name, parameter in model.named_parameters():
        stored = gguf.GGMLQuantizationType[type_name if parameter.dim() == 2 else "F32"]
        data = gguf.quantize(parameter.detach().numpy(), stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_llama(options: argparse.Namespace, model: torch.nn.Module, kind: str, work: Path) -> Row:
    write_gguf(model, WEIGHTS[kind][1], work / "model.gguf")
    command = [options.llama_bench, "-m", work / "model.gguf", "-p", PROMPT, "-n", GENERATED]
    prompt, generation = json.loads(
        output_of(*command, "-ngl", 99, "-fa", 1, "-r", ROUNDS + 1, "-o", "json")
    )
    if "Vulkan" not in prompt["backends"]:
        raise RuntimeError(f"llama.cpp ran on {prompt['backends']}, not on Vulkan")
    return {
        "prompt": statistics.median(prompt["samples_ts"][1:]),
        "generation": statistics.median(generation["samples_ts"][1:]),
        "device": real_gpu(prompt["gpu_info"]),
    }


def measure(options: argparse.Namespace) -> Iterator[Row]:
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(CONFIG).eval()
    runners = {"pumice": time_pumice, "llama.cpp": time_llama}
    with tempfile.TemporaryDirectory() as folder:
        for kind in chosen(WEIGHTS, options.models):
            for peer in chosen(runners, options.peers):
                yield row_of(kind, peer, runners[peer], options, model, kind, Path(folder))
