"""A user's own operator, as a function or as a graph."""

import pytest
import torch
from harness import Lambda, assert_matches
from torch import Tensor, randn
from torch.export import Dim

import pumice as package


def blend_in_pytorch(x: Tensor, y: Tensor, share: float) -> tuple[Tensor, Tensor]:
    return x + share * (y - x), x.flatten() * x.shape[0]


blend = torch.library.custom_op("tests::blend", blend_in_pytorch, mutates_args=())
blend.register_fake(blend_in_pytorch)


@torch.library.custom_op("tests::double_", mutates_args=("x",))
def double_(x: Tensor) -> None:
    x.mul_(2)


def halve_in_pytorch(x: Tensor) -> Tensor:
    return x.mul_(0.5) + 1


halve = torch.library.custom_op("tests::halve", halve_in_pytorch, mutates_args=("x",))
halve_ = torch.library.custom_op("tests::halve_", halve_in_pytorch, mutates_args=("x",))
for operator in (halve, halve_):
    operator.register_fake(lambda x: torch.empty_like(x))

HALVE = """
model {
  input %x: f32[3]
  %half: f32[3] = aten.mul.Scalar(self=%x, other=0.5)
  %result: f32[3] = aten.add.Scalar(self=%half, other=1)
  output %result
}
"""
BLEND = """
model {
  symbol rows in [1, 9]
  symbol columns in [1, inf]
  symbol share real
  input %x: f32[rows, columns]
  input %y: f32[rows, columns]
  input %share: real(share)
  %mixed: f32[rows, columns] = aten.lerp.Scalar(self=%x, end=%y, weight=%share)
  %flat: f32[rows*columns] = aten.reshape.default(self=%x, shape=[int(rows*columns)])
  %scaled: f32[rows*columns] = aten.mul.Scalar(self=%flat, other=int(rows))
  output %mixed
  output %scaled
}
"""
ROWS = ({0: Dim("rows", min=1, max=20)},) * 2


def twice(x, y):
    mixed, flat = blend(x, y, 0.25)
    return flat, *blend(mixed[:, :2], y[:, 1:], 2.0)


def call(rows):
    return randn(rows, 3), randn(rows, 3)


def test_refusal_says_how(pumice):
    message = pumice("lower", pumice.export(twice, call(4)), status=3).stderr
    assert 'operators={"tests.blend.default": function}' in message
    assert "--operator tests.blend.default=FILE" in message


def test_graph_in_text_form(pumice):
    (pumice.folder / "blend.model").write_text(BLEND)
    lowered = pumice.lower(
        pumice.export(twice, call(4), ROWS), "--operator=tests.blend=blend.model"
    )
    assert lowered.report.ops_on("gpu").count("tests.blend.default") == 2
    pumice.compare(lowered.program, twice, [call(4), call(1), call(9)])
    assert "range of its definition" in pumice.refusal(lowered.program, call(10))


def test_archives_for_each_value_of_an_argument(pumice):
    class Blend(torch.nn.Module):
        def forward(self, x, y, share):
            return blend_in_pytorch(x, y, share)

    sizes = {0: Dim("rows"), 1: Dim("columns")}
    flags = []
    for name, share in [("quarter", 0.25), ("double", 2.0)]:
        path = pumice.export(Blend(), (*call(4), share), (sizes, sizes, None), name=name)
        flags.append(f"--operator=tests.blend={path}")
    archive = pumice.export(twice, call(4), ROWS)
    pumice.compare(pumice.lower(archive, *flags).program, twice, [call(4), call(1)])
    assert (
        "no definition that --operator gives" in pumice("lower", archive, flags[0], status=3).stderr
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%y", "%z", "an input 'z' that the node does not pass"),
        ("%x: f32", "%x: f16", "but the node passes f32[4, 3]"),
        ("  output %scaled\n", "", "1 outputs for the node's 2"),
        ("aten.lerp.Scalar", "tests.blend.default", "no definition of tests.blend.default"),
    ],
)
def test_graph_that_does_not_fit(pumice, old, new, message):
    (pumice.folder / "blend.model").write_text(BLEND.replace(old, new))
    archive = pumice.export(twice, call(4))
    assert (
        message in pumice("lower", archive, "--operator=tests.blend=blend.model", status=3).stderr
    )


def test_graph_for_an_operator_that_writes_and_returns_is_refused(pumice):
    def calling(operator):
        def function(x):
            y = x + 1
            return operator(y) + y

        return function

    path = pumice.folder / "halve.model"
    path.write_text(HALVE)
    archive = pumice.export(calling(halve_), (randn(3),))
    message = pumice("lower", archive, f"--operator=tests.halve_={path}", status=3).stderr
    assert "tests.halve_.default" in message
    assert "give it as a function" in message

    exported = torch.export.export(Lambda(calling(halve)), (randn(3),))
    for key in ("tests.halve", halve):
        with pytest.raises(ValueError, match=r"tests\.halve\.default writes an argument"):
            package.lower(exported, operators={key: path})


def test_unused_graph_is_wrong_usage(pumice):
    (pumice.folder / "blend.model").write_text(BLEND)
    archive = pumice.export(torch.add, call(4))
    assert (
        "no node" in pumice("lower", archive, "--operator=tests.blend=blend.model", status=2).stderr
    )


@pytest.mark.parametrize("key", ["tests::blend", torch.ops.tests.blend.default, blend])
def test_function(key):
    exported = torch.export.export(Lambda(twice), call(4), dynamic_shapes=(ROWS,))
    program, arguments = package.lower(exported, operators={key: blend_in_pytorch}), call(7)
    for actual, expected in zip(program(*arguments), twice(*arguments), strict=True):
        assert_matches(actual.numpy(), expected.numpy())


def test_function_that_writes_its_argument():
    def function(x):
        y = x + 1
        double_(y[1:])
        return y

    def in_place(x):
        x.mul_(2)

    x = randn(3, 2)
    program = package.lower(
        torch.export.export(Lambda(function), (x,)), operators={double_: in_place}
    )
    assert_matches(program(x).numpy(), function(x).numpy())
