"""A generated graph with the form that it is written in, and the calls to make."""

import math
import random
from dataclasses import dataclass, replace

from sweep.real_sizes import prime_factors
from sweep.samples import REFUSALS

from .control import SETTINGS, nested
from .graph import TRACED
from .grow import LARGE_SIZES, grow
from .weights import exactly_quantizable, matrices_of

SIZES = [0, 1, 1, 1, 2, 3, 4, 5, 6, 8, 9, 16, 17, 33, 65, 130]
INTEGERS = [3, 4, 4, 5, 5, 6, 6, 7, 9]


@dataclass(frozen=True)
class Trial:
    graph: object
    # "text", "exported" or "decomposed".
    form: str
    sizes: tuple
    # How many times its largest size each bound is. Without these there are no bounds.
    headroom: tuple = ()
    # The arguments of `nested`.
    control: tuple = ()
    # A second entry point runs the steps of these names, with the same weights and state.
    part: tuple = ()
    quantizing: tuple = ()

    def entry_points(self):
        whole = (self.control and nested(self.graph, *self.control)) or self.graph
        part = self.graph.first_steps(sum(step.name in self.part for step in self.graph.steps))
        return {"whole": whole} | ({"part": part} if part.inputs and part.outputs else {})

    def bounds(self):
        largest = {symbol: max(2, *(sizes[symbol] for sizes in self.sizes)) for symbol in "nm"}
        return {x: largest[x] * room for x, room in zip("nm", self.headroom, strict=False)}

    def __str__(self):
        graphs = "\n".join(f"{name}:\n{graph}" for name, graph in self.entry_points().items())
        return f"{graphs}\n{self.form}, at {self.sizes}, bounded by {self.bounds()}"

    def smaller(self):
        for field in ("control", "part", "headroom"):
            if getattr(self, field):
                yield replace(self, **{field: ()})
        if self.form == "decomposed":
            yield replace(self, form="exported")
        for sizes in self.sizes[1:]:
            yield replace(self, sizes=tuple(other for other in self.sizes if other is not sizes))
        for step in reversed(self.graph.steps):
            try:
                yield replace(self, graph=self.graph.without(step))
            except REFUSALS:
                continue
        for name in self.graph.outputs:
            outputs = tuple(other for other in self.graph.outputs if other != name)
            yield replace(self, graph=replace(self.graph, outputs=outputs))
        if self.graph.is_dynamic or self.graph.takes_integer:
            fixed = replace(self.graph, is_dynamic=False, takes_integer=False)
            yield replace(self, graph=fixed, sizes=(TRACED,))


def real_sizes_for(graph, chance):
    """Dynamic sizes at which the largest tensor has about `graph.elements`."""
    counts = [x.numel() for x in graph.evaluate().values() if hasattr(x, "numel") and x.numel()]
    powers = [{x: prime_factors(count).count(TRACED[x]) for x in "nm"} for count in counts]

    def largest(sizes):
        growth = (math.prod((sizes[x] / TRACED[x]) ** p[x] for x in "nm") for p in powers)
        return max((n * factor for n, factor in zip(counts, growth, strict=True)), default=0)

    sizes = dict(TRACED)
    leanings = zip("nm", chance.choice([(1, 1), (1, 20), (20, 1)]), strict=True)
    odds = [leaning * any(p[symbol] for p in powers) for symbol, leaning in leanings]
    while any(odds) and largest(sizes) < graph.elements:
        symbol = chance.choices("nm", odds)[0]
        sizes[symbol] += sizes[symbol] // 4 + chance.randint(0, 3)
    return sizes


def draw_sizes(graph, chance):
    """The first is the export's example, so that PyTorch's guards admit a call of a real size."""
    if not graph.symbols():
        return (TRACED,) * (1 + any(step.mutates for step in graph.steps))
    if graph.elements:
        real = real_sizes_for(graph, chance) if graph.is_dynamic else TRACED
        less = {x: size - chance.randint(0, size // 2) for x, size in real.items()}
        return real, less | {"k": chance.choice(INTEGERS)}, *[TRACED] * graph.is_dynamic
    choices = {"n": SIZES + LARGE_SIZES * graph.is_large, "m": SIZES, "k": INTEGERS}
    return TRACED, *(TRACED | {x: chance.choice(choices[x]) for x in choices} for _ in range(4))


def if_valid(trial, **changes):
    """With the changes, unless PyTorch then refuses the graph or its values go out of bounds."""
    changed = replace(trial, **changes)
    try:
        graph = changed.entry_points()["whole"]
        return changed if graph.are_tame(graph.evaluate()) else trial
    except REFUSALS:
        return trial


def draw_trial(seed, has_real_sizes, export_share):
    chance = random.Random(f"trial {seed}")
    is_exported = chance.random() < export_share
    graph = grow(seed, has_real_sizes, is_exported)
    form = chance.choice(["exported", "exported", "decomposed"]) if is_exported else "text"
    trial = Trial(graph, form, draw_sizes(graph, chance))
    names = [step.name for step in graph.steps]
    if matrices_of(graph) and chance.random() < 0.7:
        bits, group_size = chance.choice([4, 8]), chance.choice([32, 32, 64, 96])
        flags = f"--quantize=int{bits}", f"--group-size={group_size}"
        rounded = exactly_quantizable(graph, bits, group_size)
        trial = if_valid(trial, graph=rounded, quantizing=flags)
    if chance.random() < 0.7:
        generous = chance.choice([1, 1, 4, 100_000] if has_real_sizes else [1, 1, 1, 4, 300])
        trial = replace(trial, headroom=tuple(chance.sample([1, generous], 2)))
    # Export cannot trace a body that reads an integer input from outside.
    if chance.random() < 0.35 and not (is_exported and graph.takes_integer):
        start = chance.randrange(len(names))
        span = names[start : start + chance.randint(1, 5)]
        trial = if_valid(trial, control=(chance.choice(SETTINGS), span, chance.random() < 0.6))
    if chance.random() < (0.25 if graph.weights else 0.03):
        trial = replace(trial, part=names[: chance.randint(1, len(names))])
    return trial
