"""Sizes, control flow, functions and patterns in ONNX graphs."""

import numpy as np
import pytest
import torch
from onnx_harness import check, floats, ints, levels, parse, save

f32 = np.float32


def placement_of(lowered, op):
    return {node["placement"] for node in lowered.report["nodes"] if node["op"] == op}


def test_shape_chains_leave_no_work(pumice):
    model = parse(
        """g (float[b, n, 6] x) => (float[b, n, 2, 3] y, float[b, m, 6] z) {
          shape = Shape(x)
          rows = Gather(shape, one)
          row = Unsqueeze(rows, zero)
          batch = Slice(shape, zero, ones)
          sizes = Concat<axis = 0>(batch, row, split)
          heads = Reshape(x, sizes)
          y = Relu(heads)
          real = Cast<to = 1>(row)
          scaled = Mul(real, share)
          whole = Floor(scaled)
          end = Cast<to = 7>(whole)
          front = Slice(x, zero, end, ones)
          z = Neg(front)
        }""",
        one=np.int64(1),
        zero=ints(0),
        ones=ints(1),
        split=ints(2, 3),
        share=f32(0.7),
    )
    # In single precision, 10 * 0.7 is 7.
    lowered = check(pumice, model, [(floats(2, n, 6),) for n in (10, 1, 33)], "--require-gpu")
    for op in "Shape", "Gather", "Concat", "Cast", "Mul", "Floor":
        assert placement_of(lowered, op) == {"folded"}
    assert lowered.report.placements == ["gpu"]


def test_known_sizes_stay_known_beside_one_that_is_read(pumice):
    model = parse(
        """g (float[n, 6] x, int64[1] rows) => (float[n, 6] y) {
          sizes = Concat<axis = 0>(rows, width)
          z = Reshape(x, sizes)
          shape = Shape(z)
          axes = Slice(shape, one, two)
          y = Unsqueeze(z, axes)
        }""",
        width=ints(2),
        one=ints(1),
        two=ints(2),
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    check(pumice, model, [(floats(2, 6), ints(6))], "--cpu-only")


def test_named_sizes_are_shared_and_bounded(pumice):
    model = parse("g (float[n] x, float[n] y, float[m] z) => (float[n] s) { s = Sum(x, y, z) }")
    calls = [(floats(3), floats(3), floats(m)) for m in (3, 1)]
    program = check(pumice, model, calls, "--bound", "y:0=4").program
    assert "4" in pumice.refusal(program, (floats(5), floats(5), floats(1)))
    assert "y" in pumice.refusal(program, (floats(3), floats(2), floats(1)))


def test_a_cache_may_be_empty(pumice):
    model = parse(
        "g (float[2, p] old, float[2, 1] x) => (float[2, q] y) { y = Concat<axis = 1>(old, x) }"
    )
    check(pumice, model, [(floats(2, p), floats(2, 1)) for p in (0, 3)])


def test_a_table_bounds_what_is_sliced_from_it(pumice):
    model = parse(
        """g (float[n] x) => (float[n] y) {
          end = Shape(x)
          part = Slice(table, zero, end)
          y = Add(x, part)
        }""",
        zero=ints(0),
        table=floats(40),
    )
    program = check(pumice, model, [(floats(n),) for n in (1, 40)]).program
    assert "table" in pumice.refusal(program, (floats(41),))


def test_sizes_from_data_reach_into_branches(pumice):
    model = parse(
        """g (float[n] x, bool first) => (float[m] y) {
          positive = Greater(x, zero)
          kept = Compress(x, positive)
          count = Shape(kept)
          longer = Add(count, one)
          y = If(first) <
            then_branch = a () => (float[m] r) { r = ConstantOfShape(longer) },
            else_branch = b () => (float[m] r) { r = Concat<axis = 0>(kept, x) }
          >
        }""",
        zero=f32(0),
        one=ints(1),
    )
    check(pumice, model, [(floats(n), np.array(first)) for n, first in ((5, True), (7, False))])


def test_a_branch_that_changes_the_rank_is_guarded(pumice):
    model = parse(
        """g (float[n, 3] x) => (y) {
          shape = Shape<end = 1>(x)
          lone = Equal(shape, one)
          y = If(lone) <
            then_branch = a () => (r) { r = Squeeze(x, zero) },
            else_branch = b () => (r) { r = Identity(x) }
          >
        }""",
        zero=ints(0),
        one=ints(1),
    )
    program = check(pumice, model, [(floats(2, 3),)], "--cpu-only").program
    assert "another rank" in pumice.refusal(program, (floats(1, 3),))


@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize("stops", [False, True])
def test_loop(pumice, stacks, stops):
    """The body's condition holds even though the loop is given none."""
    test = "total = ReduceSum<keepdims = 0>(next) more = Less(total, limit)"
    row = ", float[n] row" * stacks
    model = parse(
        f"""g (float[n] x, int64 most) => (float[n] y {", float[r, n] rows" * stacks}) {{
          y {", rows" * stacks} = Loop(most, , x) <body =
            b (int64 i, bool c, float[n] v) => (bool more, float[n] next {row}) {{
              step = Cast<to = 1>(i)
              next = Sum(v, x, step)
              row = Neg(next)
              {test if stops else "more = Identity(c)"}
            }}
          >
        }}""",
        limit=f32(20),
    )
    check(pumice, model, [(np.ones(n, f32), np.array(most)) for n, most in ((2, 9), (3, 1))])


def test_sequences_of_known_length(pumice):
    model = parse(
        """g (float[3, n] x) => (float[3, n] y, seq(float[n]) parts) {
          parts = SplitToSequence<keepdims = 0>(x)
          count = SequenceLength(parts)
          none = SequenceEmpty()
          all = Loop(count, , none) <body =
            b (int64 i, bool c, seq(float[n]) s) => (bool d, seq(float[n]) t) {
            d = Identity(c)
            item = SequenceAt(parts, i)
            t = SequenceInsert(s, item, zero)
          }>
          y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        }""",
        zero=np.int64(0),
    )
    check(pumice, model, [(floats(3, 4),)])


def test_scan_along_other_axes(pumice):
    model = parse(
        """g (float[2] start, float[2, n] x) => (float[2] last, float[2, n] all) {
          last, all = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1],
            body = b (s, row) => (t, u) { t = Add(s, row) u = Mul(t, start) }
          >
        }"""
    )
    check(pumice, model, [(floats(2), floats(2, n)) for n in (1, 5)])


def test_local_functions_take_attributes_and_name_their_nodes(pumice):
    model = parse(
        """g (float[2, 3] x) => (float[2, 3] z) {
          [first] y = local.Leak<slope = 0.25>(x)
          [second] z = local.Leak(y)
        }
        <domain: "local", opset_import: ["": 20]>
        Leak <slope: float = 0.5> (a) => (b) { [leak] b = LeakyRelu<alpha: float = @slope>(a) }"""
    )
    assert check(pumice, model, [(floats(2, 3),)]).report.node("second/leak")["placement"] == "gpu"


def test_nodes_may_come_in_any_order(pumice):
    model = parse("g (float[3] x) => (float[3] z) { z = Neg(y) y = Exp(x) }")
    check(pumice, model, [(floats(3),)], "--cpu-only")


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(32)
        self.qkv, self.up = torch.nn.Linear(32, 96), torch.nn.Linear(32, 64)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        x = x + torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        return torch.nn.functional.gelu(self.up(x))


@pytest.mark.filterwarnings("ignore")
def test_pieces_reach_the_kernels_of_an_archive(pumice):
    block, x, path = Block().eval(), torch.randn(2, 9, 32), pumice.folder / "block.onnx"
    torch.onnx.export(block, (x,), path, opset_version=14, dynamo=False)
    lowered = check(pumice, path, [(x.numpy(),)], "--require-gpu")
    assert (
        lowered.report["dispatches"]
        <= pumice.lower(pumice.export(block, (x,))).report["dispatches"]
    )
    # The last piece stands for the whole.
    assert placement_of(lowered, "Erf") == placement_of(lowered, "Pow") == {"folded"}
    assert "attention" in pumice("inspect", lowered.program).stdout


ZEROED_NANS = "p = Softmax(s) bad = IsNaN(p) w = Where(bad, zero, p)"


def test_a_softmax_whose_nans_are_replaced_has_none(pumice):
    model = parse(f"g (float[4, 3] s) => (float[4, 3] w) {{ {ZEROED_NANS} }}", zero=np.float32(0))
    scores = np.float32([[1, 2, 3], [1, np.nan, 3], [np.inf, 2, 3], [-np.inf] * 3])
    check(pumice, model, [(scores,)], "--require-gpu")


def test_attention_that_zeroes_a_wholly_masked_query_is_recognised(pumice):
    model = parse(
        f"""g (float[2, 9, 16] q, float[2, 16, 9] k, float[2, 9, 16] v, bool[9, 9] mask)
            => (float[2, 9, 16] y) {{
          product = MatMul(q, k) bias = Where(mask, zero, lowest) s = Add(product, bias)
          {ZEROED_NANS}
          y = MatMul(w, v)
        }}""",
        zero=np.float32(0),
        lowest=np.float32(-np.inf),
    )
    call = floats(2, 9, 16), floats(2, 16, 9), floats(2, 9, 16), np.tri(9, k=-1, dtype=bool)
    lowered = check(pumice, model, [call], "--require-gpu")
    assert any("attention" in kernel["kind"] for kernel in lowered.report["kernels"])


def test_dynamically_quantized_product_is_one_kernel(pumice):
    model = parse(
        """g (float[n, 64] x) => (float[n, 8] y) {
          q, scale, zero = DynamicQuantizeLinear(x)
          [product] sums = MatMulInteger(q, w, zero, zeros)
          real = Cast<to = 1>(sums)
          both = Mul(scale, scales)
          y = Mul(real, both)
        }""",
        w=levels(64, 8, dtype=np.int8, low=-60, high=60),
        zeros=np.zeros(8, np.int8),
        scales=floats(8),
    )
    lowered = check(pumice, model, [(floats(5, 64),)], "--require-gpu")
    assert lowered.report.node("product")["placement"] == "folded"


def test_random_operators_draw_from_their_distributions(pumice):
    model = parse(
        """g (float[n] x) => (float[n] y, float[n] z) {
          y = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
          z = RandomUniformLike<low = -1.0, high = 0.0>(x)
        }"""
    )
    program = pumice.lower(save(pumice, model), "--cpu-only").program
    normal, uniform = pumice.run(program, [(floats(20000),)])[0].values()
    np.testing.assert_allclose(
        [normal.mean(), normal.std(), uniform.mean()], [3, 2, -0.5], atol=0.1
    )
    assert -1 <= uniform.min() < uniform.max() <= 0
