"""cond, while_loop, map and scan, and recurrent layers of dynamic length."""

import harness
import numpy as np
import pytest
import torch
from torch import cond, nn, while_loop
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim, _patches

ROWS = ({0: Dim("rows", min=2, max=40)},)


def scan_in_python(step, carried, rows, reverse):
    order = -1 if reverse else 1
    results = []
    for row in rows.unbind()[::order]:
        carried, result = step(carried, row)
        results.append(result)
    return carried, torch.stack(results[::order])


@pytest.fixture(autouse=True)
def without_compiling_the_oracle(monkeypatch):
    """Called eagerly, these operators would compile themselves again for each size."""
    eager_results = harness.eager_results

    def uncompiled(*arguments):
        with torch.compiler.set_stance("force_eager"), monkeypatch.context() as patch:
            # PyTorch's own scan loses the nesting of its results unless it is compiled.
            patch.setitem(globals(), "scan", scan_in_python)
            return eager_results(*arguments)

    monkeypatch.setattr(harness, "eager_results", uncompiled)


class WithLinear(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.linear = nn.Linear(6, 6).requires_grad_(False)
        self.function = function

    def forward(self, x):
        return self.function(self.linear, x)


def calls(*sizes):
    """Their sums alternate in sign."""
    return [(torch.randn(size, 6) + (-2) ** (index % 2),) for index, size in enumerate(sizes)]


def branch_on_data(linear, x):
    y = x.tanh()
    picked, total = cond(
        x.sum() > 0,
        lambda x: (linear(x).relu(), y.sum(0)),
        lambda x: (x.cos() * x.shape[0], x[0] + 1),
        (x,),
    )
    return linear(picked + y), total


def branch_on_size(linear, x):
    return cond(x.shape[0] > 4, lambda x: linear(x[:2]), lambda x: torch.cat([x, x]), (x,)) * 2


def branch_with_sizes_from_data(_, x):
    return cond(x.sum() > 0, lambda x: x[x > 1], lambda x: x[0] * 2, (x,)) + 1


def loop_until_small(linear, x):
    def body(count, y, other):
        halved = cond(count % 2 == 0, lambda y: y / 2, lambda y: linear(y).tanh() * y, (y,))
        return count + 1, other * 0.9, halved

    start = (torch.zeros((), dtype=torch.int64), x + 1, x * 2)
    return while_loop(lambda count, y, _: (y.abs().max() > 0.5) & (count < x.shape[0]), body, start)


def map_over_rows(linear, x):
    return map_rows(lambda row, whole: (linear(row) + whole.sum(0), row.max()), x, x * 2)


def scan_backward(linear, x):
    def step(carried, row):
        first, second = carried
        return (second.clone(), linear(first).tanh() + row), first * row

    return scan(step, (torch.zeros(6), torch.ones(6)), x, reverse=True)


FUNCTIONS = [
    branch_on_data,
    branch_on_size,
    branch_with_sizes_from_data,
    loop_until_small,
    map_over_rows,
    scan_backward,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_control_flow_follows_each_call(pumice, function):
    pumice.check(WithLinear(function), calls(5, 40, 2, 3), ROWS)


def test_the_decomposed_form_with_a_body_partly_on_the_cpu(pumice):
    flags = ["--cpu-op", "aten.tanh"]
    model = WithLinear(scan_backward)
    report = pumice.check(model, calls(5, 9), ROWS, flags=flags, form="core", all_on_gpu=False)
    assert "aten.tanh.default" in report.ops_on("cpu")


def test_a_short_fixed_scan_needs_no_step_of_the_host(pumice):
    report = pumice.check(WithLinear(scan_backward), calls(5, 5))
    assert report.node("scan")["placement"] != "cpu"
    assert len(report.placements) == 1


def test_a_bad_index_fails_only_in_the_branch_that_runs(pumice):
    def function(x, at):
        return cond(x.sum() > 0, lambda: x[at], lambda: x[:2] * 2)

    x = torch.ones(4)
    lowered = pumice.lower(pumice.export(function, (x, torch.tensor([0, 1]))))
    pumice.compare(lowered.program, function, [(-x, torch.tensor([0, 9]))])
    assert "out of range" in pumice.refusal(lowered.program, (x, torch.tensor([0, 9])))


def test_each_round_draws_other_random_numbers(pumice):
    def function(x):
        return map_rows(lambda row: torch.rand_like(row), x)

    [result] = pumice.run(
        pumice.lower(pumice.export(function, calls(9)[0], ROWS)).program, calls(9)
    )
    assert len(np.unique(result["output_0"])) == 9 * 6


@pytest.mark.filterwarnings("ignore:The tensor attributes")
@pytest.mark.parametrize(
    ("layer", "traced_as_a_loop"),
    [
        (nn.LSTM, _patches.register_lstm_while_loop_decomposition),
        (nn.GRU, _patches.register_gru_while_loop_decomposition),
    ],
)
def test_a_recurrent_layer_takes_any_length(pumice, layer, traced_as_a_loop):
    model = layer(6, 5, bidirectional=True)
    sequences = [(torch.randn(length, 2, 6),) for length in (5, 40, 2)]
    with traced_as_a_loop():
        archive = pumice.export(model, sequences[0], ROWS)
    pumice.compare(pumice.lower(archive, "--require-gpu").program, model, sequences)
