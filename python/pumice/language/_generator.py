"""Generating text with a program from `lower`."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._command import UsageError
from .._program import Program

CONTEXT_KEY = "language.context"
STOP_TOKENS_KEY = "language.stop_tokens"
VOCABULARY_KEY = "language.vocabulary"
Tokens = NDArray[np.int64]


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0
    top_k: int = 0
    top_p: float = 1

    def __post_init__(self) -> None:
        if not (0 <= self.temperature < math.inf and self.top_k >= 0 and 0 < self.top_p <= 1):
            raise UsageError(
                "temperature and top_k must not be negative, and top_p must be above 0 and at "
                f"most 1; got {self.temperature}, {self.top_k} and {self.top_p}"
            )

    def arguments(self) -> tuple[NDArray[Any], ...]:
        return (
            np.array(self.temperature, np.float32),
            np.array(self.top_k, np.int64),
            np.array(self.top_p, np.float32),
        )


def pieces_of(tokens: Tokens, start: int, length: int) -> Iterator[tuple[Tokens, int]]:
    for first in range(0, len(tokens), length):
        yield tokens[first : first + length], start + first


class Generator:
    """One text and its cache. Generators of one program share its weights and nothing else."""

    def __init__(self, program: Program) -> None:
        metadata = program.metadata
        if CONTEXT_KEY not in metadata or program["step"].outputs[0].dtype != "int64":
            raise UsageError("expected a program from pumice.language.lower that gives tokens")
        self.context = int(metadata[CONTEXT_KEY])
        self.stop_tokens = {int(token) for token in metadata[STOP_TOKENS_KEY].split()}
        self._vocabulary = int(metadata[VOCABULARY_KEY])
        self._program = program.fork()
        self._prompt, self._step = self._program["prompt"], self._program["step"]
        self._prompt_length = self._prompt.inputs[0].max_shape[0] or self.context
        self._tokens: list[int] = []
        self._cached = 0

    @property
    def tokens(self) -> list[int]:
        """The text so far: every prompt, and every token that was generated."""
        return list(self._tokens)

    def generate(
        self,
        prompt: Iterable[int] = (),
        *,
        max_tokens: int | None = None,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int | None = None,
    ) -> Iterator[int]:
        """Appends the prompt to the text, and yields the tokens that follow.

        It ends after a stop token, after `max_tokens`, or when the context is full. A temperature
        of 0 takes the likeliest token, and a `top_k` of 0 sets no limit. A prompt that does not
        fit is refused, and changes nothing.
        """
        settings = Sampling(temperature, top_k, top_p).arguments()
        added = [operator.index(token) for token in prompt]
        self._check(added)
        if seed is not None:
            self._program.seed(seed)
        self._tokens += added
        return self._continue(settings, math.inf if max_tokens is None else max_tokens)

    def _check(self, added: Sequence[int]) -> None:
        if not self._tokens and not added:
            raise UsageError("the first prompt must have at least one token")
        if len(self._tokens) + len(added) > self.context:
            raise UsageError(
                f"a prompt of {len(added)} tokens does not fit: {len(self._tokens)} of the "
                f"context's {self.context} are taken. Rewind, or lower with a longer context."
            )
        for token in added:
            if not 0 <= token < self._vocabulary:
                raise UsageError(f"token {token} is not among the model's {self._vocabulary}")

    def _continue(self, settings: tuple[NDArray[Any], ...], most: float) -> Iterator[int]:
        while most > 0 and 0 < len(self._tokens) < self.context:
            # After a rewind the last token is read again, for what follows it.
            self._cached = min(self._cached, len(self._tokens) - 1)
            unread = np.array(self._tokens[self._cached :], np.int64)
            for piece, start in pieces_of(unread, self._cached, self._prompt_length):
                token = self._read(piece, start, settings)
            self._tokens.append(token)
            yield token
            most = 0 if token in self.stop_tokens else most - 1

    def _read(self, piece: Tokens, start: int, settings: tuple[NDArray[Any], ...]) -> int:
        try:
            (token,) = (self._step if len(piece) == 1 else self._prompt)(piece, start, *settings)
        except BaseException:
            # A call that is interrupted leaves the cache unusable, so the text will be read anew.
            self._cached = 0
            self._program.reset_state()
            raise
        self._cached = start + len(piece)
        return int(token)

    def rewind(self, length: int = 0) -> None:
        """Keeps only the first tokens of the text. It costs no work on the device."""
        if not 0 <= length <= len(self._tokens):
            raise UsageError(f"cannot rewind a text of {len(self._tokens)} tokens to {length}")
        del self._tokens[length:]
        self._cached = min(self._cached, length)

    def save(self) -> bytes:
        """The text, its cache and the place in the random sequence."""
        header = np.array([self._cached, len(self._tokens), *self._tokens], "<i8")
        return header.tobytes() + self._program.save_state()

    def restore(self, saved: bytes) -> None:
        """Takes what `save` gave for the same program."""
        cached, count = (int.from_bytes(saved[at : at + 8], "little") for at in (0, 8))
        end = 8 * (2 + count)
        if not cached <= count <= self.context or len(saved) <= end:
            raise UsageError("that is not what Generator.save gave for this program")
        self._program.restore_state(saved[end:])
        self._tokens, self._cached = np.frombuffer(saved[16:end], "<i8").tolist(), cached
