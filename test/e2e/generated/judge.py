"""Writes a trial's files, runs them in some configuration, and shrinks both if that goes wrong."""

import json
import math
import re
import shutil
import subprocess
import time

import numpy as np
import torch
from resident import Resident, is_breakdown
from sweep.parallel import cause_of
from sweep.real_sizes import FEWEST_ELEMENTS
from sweep.samples import REFUSALS

from .configuration import target_files
from .exported import can_be_traced, export, is_misrecorded
from .oracle import Oracle
from .text import text_of
from .weights import matrices_of

# A software GPU needs minutes for a Fourier transform of millions of points.
SECONDS_TO_HANG = 480
# The calls that a program may turn down though PyTorch answers them.
FAIR_REFUSALS = re.compile(
    r"would change the (rank|axis)|would exceed the target's|size must not be negative"
)
HALF_OVERFLOWS = re.compile(r"(overflow|65,?504).*fp32", re.DOTALL)
MISRECORDED = "PyTorch traces a step otherwise than it runs it"
UNSTABLE = "rounding alone changes PyTorch's answer"
FAILED_CALL = re.compile(r"error: call(\d+)\.npz: node ")
IDLE_FLAG = re.compile(r"error: (--cpu-op|--replaceable|--quantize)")


class Skipped(Exception):
    """The run says nothing about Pumice. The arguments are the cause, and any details."""


class Refused(Skipped):
    """Pumice said why it cannot take the graph."""


def refusal(message):
    reason = re.sub(r"(?s).*\(\w+\.[\w.]+\)[^:\n]*:", "", message)
    return Refused(cause_of(re.split(r"\s+at \S+:\d", reason)[0]), message)


class Judge:
    """Its folder holds the trial's models and calls, and what the last run left."""

    def __init__(self, trial, folder):
        # oneDNN's gelu turns an infinity into a NaN, and PyTorch's own kernels do not.
        torch.backends.mkldnn.enabled = not trial.graph.is_wild
        self.trial, self.folder, self.programs = trial, folder, {}
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.graphs = trial.entry_points()
        if trial.form != "text":
            self.export()
        self.oracles = self.ask_pytorch()
        if not self.oracles:
            differs = "the export differs from eager PyTorch" if self.programs else None
            raise Skipped(differs or "PyTorch takes none of the calls")
        called = {oracle.entry_point for oracle in self.oracles}
        self.graphs = {name: graph for name, graph in self.graphs.items() if name in called}
        if trial.form == "text":
            self.write_text()
        Resident(folder).save_calls([oracle.call for oracle in self.oracles])

    def export(self):
        trial = self.trial
        for name, graph in self.graphs.items():
            learned = matrices_of(trial.graph) if trial.quantizing else ()
            try:
                decomposes = trial.form == "decomposed"
                program = export(graph, trial.sizes[0], trial.bounds(), learned, decomposes)
                torch.export.save(program, self.folder / f"{name}.pt2")
                self.programs[name] = program, program.module()
            except Exception as error:
                kind = type(error).__name__
                raise Skipped(f"PyTorch cannot export it ({kind})", repr(error)) from error

    def write_text(self):
        bounds = self.trial.bounds()
        ranges = {x: f"[0, {bounds.get(x, 'inf')}]" for x in "nm"} | {"k": "[-inf, inf]"}
        for name, graph in self.graphs.items():
            runs = [oracle.values for oracle in self.oracles if oracle.entry_point == name]
            (self.folder / f"{name}.model").write_text(text_of(graph, runs, ranges))

    def ask_pytorch(self):
        """An oracle for each call that the model admits, and on which it keeps eager's answer."""
        oracles, structures = [], {}
        for sizes in self.trial.sizes:
            for name, graph in self.graphs.items():
                try:
                    oracle = Oracle(name, graph, sizes, oracles, self.trial.graph.weights)
                    if not graph.are_tame(oracle.values):
                        continue
                    if self.programs:
                        is_kept = oracle.is_kept_by(self.programs[name][1])
                    else:
                        structure = oracle.structure()
                        is_kept = structures.setdefault(name, structure) == structure
                except (*REFUSALS, KeyError):
                    continue
                oracles += [oracle] * is_kept
        return oracles

    def has_real_size(self):
        return any(x.numel() >= FEWEST_ELEMENTS for call in self.oracles for x in call.tensors)

    def lower(self, pumice, flags):
        suffix = "pt2" if self.programs else "model"
        models = [f"{name}={name}.{suffix}" for name in self.graphs]
        named = [x.replace("=", f"={self.oracles[0].entry_point}=") for x in flags]
        flags = [
            y if x.startswith("--calibration") else x for x, y in zip(flags, named, strict=True)
        ]
        flags += ["--report=report.json"] * any(x.startswith("--quantize") for x in flags)
        while True:
            done = pumice("lower", *models, "-o", "trial.pumice", *flags, status=(0, 2, 3))
            if idle := done.returncode == 2 and IDLE_FLAG.search(done.stderr):
                dropped = (
                    (idle[1], "--group", "--no-q", "--report") if "quant" in idle[1] else idle[1]
                )
                flags = [flag for flag in flags if not flag.startswith(dropped)]
            elif done.returncode == 0 and (inexact := self.inexact_weights(flags)):
                flags += [f"--no-quantize-module={name}" for name in inexact]
            else:
                self.is_quantized = "--report=report.json" in flags
                return done

    def inexact_weights(self, flags):
        """Those that were quantized, though they were not drawn for it."""
        if "--report=report.json" not in flags:
            return []
        reports = json.loads((self.folder / "report.json").read_text())["entry_points"].values()
        changed = {x["name"] for report in reports for x in report["weights"] if x["error"] > 1e-6}
        return sorted(name for name in changed if f"--no-quantize-module={name}" not in flags)

    def is_pytorchs_fault(self):
        """A definition that disagrees with a true record is wrong, however clearly it says so."""
        if self.programs:
            return any(
                is_misrecorded(self.programs[x.entry_point][1], x.call) for x in self.oracles
            )
        return not all(can_be_traced(x.graph, x.values) for x in self.oracles)

    def execute(self, configuration):
        """Gives the message of a call that failed, if one did."""
        pumice = Resident(self.folder, seconds=SECONDS_TO_HANG, variables=configuration.variables())
        if (target := configuration.value_of("--target")) in target_files():
            (self.folder / target).write_text(json.dumps(target_files()[target]))
        shutil.rmtree(self.folder / "results", ignore_errors=True)
        done = self.lower(pumice, configuration.lowering)
        if done.returncode == 3 and "its definition" not in done.stderr:
            raise refusal(done.stderr)
        assert done.returncode == 0, done.stderr
        if configuration.is_only_lowered:
            return
        calls = [f"{x.entry_point}=call{index}.npz" for index, x in enumerate(self.oracles)]
        pumice("run", "trial.pumice", *calls, "-o", "results", "--poison", *configuration.running)

    def compare(self, has_halves):
        """The calls before one that failed have their results all the same."""
        for index, oracle in enumerate(self.oracles):
            if not (path := self.folder / "results" / f"call{index}.npz").exists():
                break
            if wrong := oracle.faults_in(dict(np.load(path)), has_halves):
                program = self.programs.get(oracle.entry_point)
                if self.trial.form == "decomposed" and oracle.is_lost_by(program[0]):
                    raise Skipped("the decomposed graph differs from eager PyTorch")
                if program and math.inf in wrong.values() and self.is_pytorchs_fault():
                    raise Skipped(MISRECORDED)
                if oracle.is_unstable(wrong, has_halves):
                    raise Skipped(UNSTABLE)
                np.savez(self.folder / f"expected{index}.npz", **oracle.expected)
                counts = (f"{count} elements of {name}" for name, count in wrong.items())
                return f"in call {index}, at {oracle.sizes}, {', '.join(counts)} differ"
        return None

    def find_fault(self, configuration):
        """Says what went wrong, or gives None if every call was right."""
        try:
            self.execute(configuration)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            said = str(error)
            if is_breakdown(said):
                return said
            if fault := self.compare(configuration.has_halves):
                return fault
            if fair := FAIR_REFUSALS.search(said):
                raise Refused(cause_of(said[fair.start() :]), said) from error
            may_overflow = self.trial.graph.is_loud or any(x.may_overflow() for x in self.oracles)
            if HALF_OVERFLOWS.search(said) and configuration.has_halves and may_overflow:
                raise Refused("a half overflows", said) from error
            if self.is_pytorchs_fault():
                raise Skipped(MISRECORDED, said) from error
            call = FAILED_CALL.search(said)
            if call and self.oracles[int(call[1])].has_unstable_shapes(configuration.has_halves):
                raise Skipped(UNSTABLE, said) from error
            return said
        return self.compare(configuration.has_halves)


def shrink(trial, configuration, folder, deadline):
    """The smallest trial and configuration that still fail, of those found by then."""
    candidates = [((x, configuration) for x in trial.smaller())]
    candidates += [((trial, x) for x in configuration.simpler())]
    for smaller, simpler in (pair for group in candidates for pair in group):
        if time.monotonic() > deadline:
            break
        try:
            is_whole = smaller.graph.inputs and smaller.graph.outputs and smaller.graph.steps
            if is_whole and Judge(smaller, folder).find_fault(simpler):
                return shrink(smaller, simpler, folder, deadline)
        except (Skipped, *REFUSALS):
            continue
    return trial, configuration
