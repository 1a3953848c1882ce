"""Causal language models from `transformers`, with their cache and sampling on the device.

program = pumice.language.lower("HuggingFaceTB/SmolLM2-135M-Instruct", 2048, quantize="int4")
answer = pumice.language.Generator(program).generate(prompt_tokens, temperature=0.7)

Only lowering needs PyTorch and `transformers`.
"""

from ._generator import Generator
from ._lower import export, lower

__all__ = ["Generator", "export", "lower"]
