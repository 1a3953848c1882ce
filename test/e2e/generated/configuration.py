"""The ways to lower and run one graph."""

import functools
import json
import subprocess
from dataclasses import dataclass, replace

from resident import QUICK_COMPILES

TINY_TARGET = {
    "maxImageDimension2D": 64,
    "maxImageDimension3D": 16,
    "maxStorageBufferRange": 4096,
    "maxPerStageDescriptorStorageBuffers": 4,
    "maxComputeWorkGroupCount": [4, 65535, 65535],
}
PHONES = ["android", "android15", "adreno", "mali"]
# A built-in target has several plans. The file of its name has its baseline alone.
REAL_TARGETS = ["generic", "generic.json", "native", "native", "mali", "desktop.json"]
REAL_TARGETS += [f"{name}.json" for name in PHONES]
TARGETS = [*REAL_TARGETS, "generic.json", "large.json", "tiny.json", "tiny.json", "h100"]


@functools.cache
def native_target():
    listing = subprocess.run(["pumice", "devices", "--json"], capture_output=True, check=True)
    return json.loads(listing.stdout)


@functools.cache
def target_files():
    """Forms of the default device, which must be able to run what is lowered for them."""
    addressable = min(native_target()["maxStorageBufferRange"], 2**30 - 4)
    return {f"{name}.json": {"base": name} for name in ["generic", *PHONES]} | {
        "native.json": native_target(),
        "tiny.json": TINY_TARGET,
        "small.json": TINY_TARGET | {"maxStorageBufferRange": 65536},
        "desktop.json": {"base": "desktop", "maxStorageBufferRange": addressable},
        "large.json": native_target() | {"computeUnits": 132},
    }


@dataclass(frozen=True)
class Configuration:
    """Each flag is one word with its value, so that shrinking can drop it whole."""

    lowering: tuple
    running: tuple = ()
    is_validated: bool = False
    compiles_quickly: bool = False

    def __str__(self):
        return f"[{' '.join(self.lowering)}] [{' '.join(self.running)}]"

    def value_of(self, flag):
        given = (word.partition("=") for word in self.lowering)
        return next((value for name, _, value in reversed(list(given)) if name == flag), None)

    @property
    def has_halves(self):
        return self.value_of("--precision") == "fp16"

    @property
    def is_only_lowered(self):
        return self.value_of("--target") == "h100" and "H100" not in native_target()["name"]

    def variables(self):
        variables = {} if self.is_validated else {"VK_INSTANCE_LAYERS": ""}
        if self.compiles_quickly:
            variables |= QUICK_COMPILES
        if self.value_of("--target") in ("native.json", "large.json"):
            variables.pop("LP_NATIVE_VECTOR_WIDTH", None)
        elif self.value_of("--target") == "mali":
            variables["LP_NATIVE_VECTOR_WIDTH"] = "512"  # For its plan with subgroups of 16.
        return variables

    def simpler(self):
        for field in ("lowering", "running"):
            words = getattr(self, field)
            for word in words:
                if not word.startswith(("--cpu-only", "--quantize", "--group-size")):
                    yield replace(self, **{field: tuple(x for x in words if x != word)})


def on_the_gpu(chance, graph, targets, quantizing):
    target = chance.choice(targets or (REAL_TARGETS if graph.elements else TARGETS))
    if target == "native" or (target == "tiny.json" and graph.is_large):
        target = "native.json" if target == "native" else "small.json"
    lowering = [f"--target={target}", f"--storage={chance.choice(['buffer', 'texture', 'auto'])}"]
    halves = graph.is_loud or chance.random() < 0.25
    drawn = {
        "--precision=fp16": halves,
        "--calibration=call0.npz": chance.random() < 0.3 * halves,
        f"--cpu-op={chance.choice(graph.steps).op.replace('_.', '.')}": chance.random() < 0.15,
        f"--schedule-seed={chance.randrange(10**6)}": chance.random() < 0.5,
        f"--replaceable={chance.choice([*graph.weights, '*'])}": chance.random() < 0.05,
    }
    lowering += [flag for flag, is_drawn in drawn.items() if is_drawn]
    running = ["--plan=baseline"] * (chance.random() < 0.3)
    running += chance.choice([[]] * 8 + [["--max-dispatches=1"], ["--max-submission-us=50"]])
    is_validated = chance.random() < 0.2
    return Configuration((*lowering, *quantizing), tuple(running), is_validated, not graph.elements)
