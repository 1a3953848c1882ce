"""Branches and loops keep their tensors on the device.

`pumice` is the command, which runs on poisoned memory under the validation layer. `package` is the
Python module, which counts the bytes that a call moves.
"""

import copy

import pytest
import torch
from harness import Holder, assert_matches, eager_results, to_array
from torch import cond, nn, randn, while_loop
from torch._higher_order_ops import scan
from torch.export import Dim

import pumice as package

WORDS, WIDTH, LONGEST = 50, 66, 40


def scan_in_python(step, carried, rows):
    results = []
    for row in zip(*rows, strict=True):
        carried, result = step(carried, row)
        results.append(result)
    return carried, [torch.stack(parts) for parts in zip(*results, strict=True)]


def any_scan(step, carried, rows):
    return (scan if torch.compiler.is_exporting() else scan_in_python)(step, carried, rows)


def lowered(pumice, model, calls, sizes=None, flags=("--require-gpu",)):
    """Compares the command's results with PyTorch's, and gives the program."""
    path = pumice.lower(pumice.export(model, calls[0], sizes), *flags).program
    with torch.compiler.set_stance("force_eager"):
        pumice.compare(path, model, calls)
    return package.load(path)


def assert_gives(results, model, call):
    with torch.compiler.set_stance("force_eager"):
        [expected] = eager_results(model, [call])
    for result, wanted in zip(results, expected.values(), strict=True):
        assert_matches(to_array(result), wanted)


def size_of(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def test_a_branch_reads_state_where_it_is(pumice):
    def function(m, x):
        m.memory.add_(x)
        return cond(x.sum() > 0, lambda kept: x @ kept, lambda kept: x @ kept.T, (m.memory,))

    x = torch.rand(1, WIDTH)
    model = Holder(function, memory=randn(WIDTH, WIDTH))
    program = lowered(pumice, model, [(x,), (-x,), (x,)])
    assert_gives([program(x)], copy.deepcopy(model), (x,))
    assert program.last_call.uploaded_bytes == 2 * x.nbytes  # Outside the branch, and inside.
    assert program.last_call.downloaded_bytes == x.nbytes + 1


def decode(m, context, length):
    def step(position, tokens, cache):
        at = position.view(1)
        hidden = m.embedding(tokens[at])
        cache = cache.index_copy(0, at, m.mix(hidden))
        hidden = hidden + (hidden @ cache.T).softmax(-1) @ cache + (hidden @ context).tanh()
        return position + 1, tokens.index_copy(0, at + 1, m.head(hidden).argmax(-1)), cache

    tokens = torch.zeros(LONGEST + 1, dtype=torch.int64)
    start = (torch.zeros((), dtype=torch.int64), tokens, torch.zeros(LONGEST, WIDTH))
    return while_loop(lambda position, *_: position < length, step, start)[1]


def test_greedy_decoding_moves_only_its_predicate(pumice):
    layers = {
        "embedding": nn.Embedding(WORDS, WIDTH),
        "mix": nn.Linear(WIDTH, WIDTH),
        "head": nn.Linear(WIDTH, WORDS),
    }
    model, context = Holder(decode, **layers).requires_grad_(False), randn(WIDTH, WIDTH)
    calls = [(context, torch.tensor(length)) for length in (3, LONGEST, 0)]
    program = lowered(pumice, model, calls)
    paced = pumice.run("model.pumice", calls[:1], "--max-submission-us", 1000)
    assert_gives([paced[0]["output_0"]], model, calls[0])

    traffic = []
    for call in calls[:2]:
        assert_gives([program(*call)], model, call)
        traffic.append(program.last_call)
    short, long = traffic
    assert long.uploaded_bytes == short.uploaded_bytes < 2 * context.nbytes
    assert long.downloaded_bytes - short.downloaded_bytes == LONGEST - 3
    assert long.downloaded_bytes == 8 * (LONGEST + 1) + (LONGEST + 1)


def swap_and_stack(m, x, start):
    def step(carried, rows):
        (first, second), (row, other) = carried, rows
        return (second.clone(), first + row), (first > other, second - row)

    carried, stacked = any_scan(step, (start, start + 1), (x, x + 3))
    return *carried, *stacked


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.int16, torch.int64], ids=str)
def test_a_counted_scan_moves_nothing_for_its_rounds(pumice, dtype):
    def call(length, rows, columns):
        x = torch.randint(100, (length, rows, columns)).to(dtype)
        return x, x[0] * 2

    # Up to four rows are copied singly, and more by a kernel.
    calls = [call(*shape) for shape in [(5, 3, 7), (30, 9, 5), (2, 6, 8), (3, 70, 3)]]
    length, rows, columns = Dim("length", min=2), Dim("rows", min=2), Dim("columns", min=2)
    sizes = (({0: length, 1: rows, 2: columns}, {0: rows, 1: columns}),)
    model = Holder(swap_and_stack)
    program = lowered(pumice, model, calls, sizes)

    x, start = calls[1]
    results = program(x, start)
    assert program.last_call.uploaded_bytes == 2 * size_of([x, start])
    assert program.last_call.downloaded_bytes == size_of(results)

    held = program.memory().device_bytes
    assert held >= x.nbytes + size_of(results)
    program.trim()
    assert program.memory().device_bytes < x.nbytes

    first, *_, stacked = program.on_device(x, start)
    assert program.last_call.downloaded_bytes == 0
    again = program.on_device(stacked, first)
    assert (program.last_call.uploaded_bytes, program.last_call.downloaded_bytes) == (0, 0)
    assert_gives([result.numpy() for result in again], model, (results[-1], results[0]))


def test_a_long_loop_whose_tensors_the_cpu_reads_too(pumice):
    def function(_, x):
        def step(carried, rows):
            return carried.tanh() + rows[0], (carried * 2, rows[0].tanh())

        y = x * 2
        carried, stacked = any_scan(step, y[0] + 1, (y,))
        return carried.tanh(), stacked[0] + y.tanh(), stacked[1]

    calls = [(randn(length, 5, 3),) for length in (4, 300)]
    sizes = (({0: Dim("length", min=2)},),)
    lowered(pumice, Holder(function), calls, sizes, flags=("--cpu-op", "aten.tanh"))
