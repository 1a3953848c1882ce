"""Tokens a second at Llama-3.2-1B's shape, for a prompt and for generation, at two depths."""

import argparse
import copy
import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers

import pumice
from bench.common import Row, chosen, output_of, real_gpu, row_of, time_program

CONTEXT, PROMPT, GENERATED, ROUNDS = 8192, 512, 32, 5
DEPTHS = 0, 7168
CONFIG = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=CONTEXT,
    tie_word_embeddings=True,
)
# For each kind of weights: the checkpoint's dtype, Pumice's flags, and llama.cpp's type.
WEIGHTS = {
    "fp16": (torch.float32, [], "F16"),
    "bf16": (torch.bfloat16, [], None),
    "int4": (torch.float32, ["--quantize", "int4"], "Q4_0"),
}


def time_pumice(options: argparse.Namespace, stem: Path, depth: int) -> Row:
    def timed(length: int, start: int) -> Row:
        call = stem.with_suffix(".npz")
        np.savez(call, torch.randint(CONFIG.vocab_size, (length,)).numpy(), np.array(start))
        return time_program(options.pumice, stem.with_suffix(".pumice"), call)

    # llama-bench averages over the tokens that it generates, so this is the middle one.
    prompt, token = timed(PROMPT, depth), timed(1, depth + GENERATED // 2)
    speeds = {"prompt": PROMPT * 1e3 / prompt["ms"], "generation": 1e3 / token["ms"]}
    return speeds | {"device": prompt["device"]}


def write_gguf(weights: dict[str, np.ndarray], type_name: str, path: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(CONFIG.vocab_size)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(CONFIG.hidden_size)
    writer.add_feed_forward_length(CONFIG.intermediate_size)
    writer.add_block_count(CONFIG.num_hidden_layers)
    writer.add_head_count(CONFIG.num_attention_heads)
    writer.add_head_count_kv(CONFIG.num_key_value_heads)
    writer.add_layer_norm_rms_eps(CONFIG.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, CONFIG.num_hidden_layers)
    for name, weight in weights.items():
        stored = gguf.GGMLQuantizationType[type_name if weight.ndim == 2 else "F32"]
        data = gguf.quantize(weight, stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_llama(options: argparse.Namespace, stem: Path, depth: int) -> Row:
    command = [options.llama_bench, "-m", stem.with_suffix(".gguf"), "-p", PROMPT, "-n", GENERATED]
    prompt, generation = json.loads(
        output_of(*command, "-d", depth, "-ngl", 99, "-fa", 1, "-r", ROUNDS + 1, "-o", "json")
    )
    if "Vulkan" not in prompt["backends"]:
        raise RuntimeError(f"llama.cpp ran on {prompt['backends']}, not on Vulkan")
    return {
        "prompt": statistics.median(prompt["samples_ts"][1:]),
        "generation": statistics.median(generation["samples_ts"][1:]),
        "device": real_gpu(prompt["gpu_info"]),
    }


def prepare(options: argparse.Namespace, kinds: list[str], peers: list[str], work: Path) -> None:
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(CONFIG).eval()
    # Taken first, since export replaces the model's parameters while it runs.
    weights = {name: weight.detach().numpy() for name, weight in model.named_parameters()}
    with ThreadPoolExecutor() as pool:
        jobs: list[Future[object]] = []
        for kind in kinds:
            if (type_name := WEIGHTS[kind][2]) and "llama.cpp" in peers:
                jobs.append(pool.submit(write_gguf, weights, type_name, work / f"{kind}.gguf"))
        for kind in kinds if "pumice" in peers else []:
            dtype, flags, _ = WEIGHTS[kind]
            archive = work / f"{dtype}.pt2"
            if not archive.exists():
                typed = model if dtype == model.dtype else copy.deepcopy(model).to(dtype)
                exported = pumice.language.export(
                    typed, CONTEXT, prompt_length=PROMPT, gives="logits"
                )
                torch.export.save(exported["prompt"], archive)
            command = [options.pumice, "lower", archive, "-o", work / f"{kind}.pumice", *flags]
            best = ["--target", options.target, "--precision", "fp16", "--require-gpu"]
            jobs.append(pool.submit(output_of, *command, *best))
        for job in jobs:
            job.result()


def measure(options: argparse.Namespace) -> Iterator[Row]:
    runners = {"pumice": time_pumice, "llama.cpp": time_llama}
    kinds, peers = chosen(WEIGHTS, options.models), chosen(runners, options.peers)
    with tempfile.TemporaryDirectory() as folder:
        prepare(options, kinds, peers, Path(folder))
        for kind, depth, peer in itertools.product(kinds, DEPTHS, peers):
            if peer == "pumice" or WEIGHTS[kind][2]:
                name = f"{kind} after {depth:,}"
                yield row_of(name, peer, runners[peer], options, Path(folder) / kind, depth)
