"""Whatever the registry accepts runs, and matches PyTorch.

Operators come from `pumice ops`, so a new one is swept at once. If no guess at its arguments is
valid, it fails here until `sweep/recipes.py` says how to call it.

The CPU executor gets each dtype and each rank of each operator, and the GPU two of those.
`-m slow` gives the GPU all of them, and then crosses every dtype with every rank on both.
`--sweep-ops` picks operators by a pattern.
`sweep_real_sizes.py` tries them all on large tensors.
"""

import itertools
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import torch
from resident import QUICK_COMPILES, Resident
from sweep.batch import Judge
from sweep.draw import DTYPES
from sweep.samples import find_sample, registry

SHARDS = 4
BATCH = 250
ON_THE_GPU = ["--storage buffer", "--storage texture"]


@pytest.fixture(params=range(SHARDS))
def operators(request, pytestconfig):
    pattern = pytestconfig.getoption("--sweep-ops")
    return [op for op in registry() if re.search(pattern, op.name)][request.param :: SHARDS]


def any_sample(operator, seed):
    """Tries harder, for an operator whose valid calls are rare."""
    ranks = sorted(operator.ranks, key=lambda rank: (rank - len(operator.name)) % 7)
    found = (find_sample(operator, dtype, rank, seed, 60) for dtype in DTYPES for rank in ranks)
    return next(filter(None, found), None)


def samples_of(operator, points, seed, attempts):
    found = (find_sample(operator, dtype, rank, seed, attempts) for dtype, rank in points)
    return list(filter(None, found)) or list(filter(None, [any_sample(operator, seed)]))


def diagonal(operator):
    """Each dtype and each rank at least once."""
    start = len(operator.name) % len(operator.ranks)
    return zip(DTYPES, itertools.islice(itertools.cycle(operator.ranks), start, None), strict=False)


def without_doubles(points):
    """Those run on the CPU."""
    return [point for point in points if point[0] != torch.float64]


def sweep(pumice, samples, flags):
    """Gives the operators that had a right sample."""
    (pumice.folder / "baseline.json").write_text('{"base": "generic"}')
    flags = ["--target", "baseline.json", *flags]
    pumice = Resident(pumice.folder, pumice.extra_flags, variables=QUICK_COMPILES)
    for position, sample in enumerate(samples):
        sample.symbolic = position % 2 == 1
    judge = Judge(pumice, flags)
    for batch in itertools.batched(samples, BATCH):
        judge.judge(list(batch))
    print(f"{len(samples)} samples: {len(judge.right)} right, {len(judge.refused)} refused")
    assert not judge.complaints, "\n".join(judge.complaints)
    return {sample.operator for sample in judge.right}


def test_schemas_are_pytorchs(operators):
    def signature(schema):
        return [
            (a.name, str(a.real_type), a.N, a.kwarg_only, a.default_value) for a in schema.arguments
        ]

    differing = [
        f"{op.schema}\n{op.overload._schema}"
        for op in operators
        if not op.is_complex
        and signature(torch._C.parse_schema(op.schema)) != signature(op.overload._schema)
    ]
    assert not differing, "\n".join(differing)


def test_each_dtype_and_rank_on_the_cpu(pumice, operators, pytestconfig):
    seed = pytestconfig.getoption("--sweep-seed")
    samples = [sample for op in operators for sample in samples_of(op, diagonal(op), seed, 8)]
    swept = sweep(pumice, samples, ["--cpu-only"])
    assert [op.name for op in operators if op not in swept] == []


def test_each_operator_on_the_gpu(pumice, operators, pytestconfig):
    """Kernels are slow to compile, so this takes one sample of each operator for each storage."""
    seed = pytestconfig.getoption("--sweep-seed")
    for offset, flags in enumerate(ON_THE_GPU):
        samples = []
        for op in operators:
            turn = zlib.crc32(f"{op.name} {seed}".encode()) + 4 * offset
            points = without_doubles(diagonal(op))
            samples += samples_of(op, [points[turn % len(points)]], seed + offset, 20)
        assert len(sweep(pumice, samples, flags.split())) >= len(operators) * 9 // 10


@pytest.mark.slow
def test_each_dtype_and_rank_on_the_gpu(pumice, operators, pytestconfig):
    seed = pytestconfig.getoption("--sweep-seed")
    points = {op: without_doubles(diagonal(op)) for op in operators}
    samples = [sample for op in operators for sample in samples_of(op, points[op], seed, 8)]
    for offset, flags in enumerate(ON_THE_GPU):
        sweep(pumice, samples[offset::2], flags.split())


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--cpu-only", *ON_THE_GPU])
def test_every_dtype_at_every_rank(pumice, operators, pytestconfig, flags):
    seed = pytestconfig.getoption("--sweep-seed")
    points = {op: itertools.product(DTYPES, op.ranks) for op in operators}
    samples = [sample for op in operators for sample in samples_of(op, points[op], seed, 12)]
    sweep(pumice, samples, flags.split())


def test_common_operators_at_real_sizes():
    script = Path(__file__).with_name("sweep_real_sizes.py")
    names = r"aten\.((cumsum|linear|permute|reshape|gather)\.default|softmax\.int)"
    command = [sys.executable, script, "--ops", names, "--setting=--target android"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "6 samples: 6 right" in done.stdout, done.stdout + done.stderr[-4000:]
