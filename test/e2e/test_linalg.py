"""Dense linear algebra: built in place when small, a loop when large, folded when constant."""

import pytest
import torch
from harness import Holder, assert_matches
from torch import linalg, nn, randn
from torch.export import Dim


def well_conditioned(*shape):
    side = shape[-1]
    return (randn(shape) / side**0.5 / 2 + 2 * torch.eye(side))[..., torch.randperm(side), :]


def solved(a, b):
    positive = a @ a.mT
    factor = linalg.cholesky(positive)
    triangular = linalg.solve_triangular(factor, b, upper=False)
    return linalg.inv(a), linalg.solve(a, b), linalg.slogdet(a)[1], factor, triangular


def factored(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    values, vectors = linalg.eigh(a.mT @ a)
    rebuilt = vectors * values[..., None, :] @ vectors.mT
    return *linalg.qr(a), s, u * s[..., None, :] @ vh, u.mT @ u, vh @ vh.mT, values, rebuilt


def test_small_systems_need_no_step_of_the_host(pumice):
    calls = [(well_conditioned(n, 4, 4), randn(n, 4, 2)) for n in (3, 1, 500)]
    batch = {0: Dim("n", min=1)}
    assert pumice.check(solved, calls, (batch, batch)).placements == ["gpu"]


def test_systems_of_any_size(pumice, form):
    calls = [(well_conditioned(2, n, n), randn(2, n, 3)) for n in (5, 1, 70)]
    side = Dim("side", min=1, max=100)
    pumice.check(solved, calls, ({1: side, 2: side}, {1: side}), form=form)


@pytest.mark.parametrize(
    ("shape", "flags"), [((3, 3), []), ((50, 19), []), ((300, 6), ["--cpu-only"])]
)
def test_factors_of_hard_matrices(pumice, shape, flags):
    """Of low rank, with repeated values, zero, huge and tiny. Only full rank has a unique QR."""
    low = randn(shape[0], 1) * randn(shape[1])
    hard = [low, torch.ones(shape), torch.eye(*shape), torch.zeros(shape)]
    calls = [(matrix[None].repeat(2, 1, 1),) for matrix in hard]
    calls += [(randn(2, *shape) * scale,) for scale in (1, 1e15, 1e-15)]

    def unique_results(a):
        q, r, *rest = factored(a)
        return q @ r, q.mT @ q, *rest

    pumice.check(unique_results, calls, flags=flags, all_on_gpu=not flags)


def test_factors_of_any_shape(pumice):
    calls = [(randn(shape),) for shape in ((6, 4), (9, 9), (1, 1), (7, 1))]
    pumice.check(factored, calls, ({0: Dim.DYNAMIC(max=16), 1: Dim.DYNAMIC(max=16)},))


@pytest.mark.parametrize("is_full", [False, True])
def test_the_call_decides_which_side_is_turned(pumice, is_full):
    """Turning the 3000 columns of a wide matrix would take hours."""
    long = 40 if is_full else 3000
    calls = [(randn(shape),) for shape in ((6, 4), (3, long), (long, 3), (5, 5))]
    model = pumice.folder / "model.model"
    model.write_text(f"""traced model {{
      symbol n in [1, inf]
      symbol m in [1, inf]
      symbol p data in [1, inf]
      symbol q data in [1, inf]
      symbol r data in [1, inf]
      input %a: f32[n, m] as inputs_0
      %u: f32[n, p], %s: f32[q], %vh: f32[r, m] = aten.linalg_svd.default(A=%a,
        full_matrices={str(is_full).lower()})
      output %u
      output %s
      output %vh
    }}""")
    program = pumice.lower(model, "--cpu-only").program
    for (a,), found in zip(calls, pumice.run(program, calls), strict=True):
        u, s, vh = (torch.from_numpy(found[f"output_{i}"]) for i in range(3))
        expected = linalg.svd(a, full_matrices=is_full)
        assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
        assert_matches(s.numpy(), expected.S.numpy())
        assert_matches((u[:, : len(s)] * s @ vh[: len(s)]).numpy(), a.numpy())
        for gram in (u.mT @ u, vh @ vh.mT):
            assert_matches(gram.numpy(), torch.eye(len(gram)).numpy())


def test_rank_and_pseudo_inverse_ignore_rounding_noise(pumice):
    low = randn(4, 6, 2) @ randn(4, 2, 5)
    pumice.check(lambda a: (linalg.matrix_rank(a), linalg.pinv(a, rtol=1e-4)), [(low,)])


def test_halves_do_not_reach_a_solver(pumice):
    call = (well_conditioned(2, 6, 6), randn(2, 6, 6))

    def function(a, b):
        return linalg.solve_triangular(a + 4 * torch.eye(6), b, upper=True), *linalg.qr(a)

    pumice.check(function, [call], flags=["--precision", "fp16"])


@pytest.mark.parametrize(
    ("function", "bad", "message"),
    [
        (linalg.inv, [[3.0, 41.0], [3.0, 41.0]], "singular"),
        (linalg.cholesky, [[1.0, 2.0], [2.0, 1.0]], "not positive-definite"),
        (linalg.svdvals, [[1.0, torch.nan], [0.0, 1.0]], "non-finite"),
    ],
)
def test_what_pytorch_raises_fails_the_call(pumice, form, function, bad, message):
    matrices = torch.stack([torch.eye(2), torch.tensor(bad)])
    with pytest.raises(linalg.LinAlgError):
        function(matrices)
    program = pumice.lower(pumice.export(function, (matrices,), form=form)).program
    assert message in pumice.refusal(program, (matrices,))


def test_singular_matrices_are_reported_where_pytorch_does_not_raise(pumice):
    matrices = torch.tensor([[[1.0, 2.0], [2.0, 4.0]], [[0.0, 1.0], [1.0, 0.0]], [[0.0] * 2] * 2])

    def function(a):
        return linalg.inv_ex(a).info, linalg.det(a), *linalg.slogdet(a), linalg.cond(a, 1)

    pumice.check(function, [(matrices,)])


def test_the_condition_of_an_empty_matrix_is_zero(pumice):
    def function(a, x):
        return [linalg.cond(a, order) + x for order in (None, -2, 1, "fro")]

    pumice.check(function, [(torch.zeros(2, 0, 0), randn(2))])


def test_exponentials_are_squared_as_often_as_each_needs(pumice):
    skew = randn(3, 5, 5) * torch.tensor([0.01, 1, 10])[:, None, None]
    pumice.check(linalg.matrix_exp, [(skew - skew.mT,), (torch.zeros(3, 5, 5),)])


@pytest.mark.parametrize("method", ["matrix_exp", "cayley", "householder"])
def test_parametrizations_fold(pumice, form, method):
    layer = nn.utils.parametrizations.orthogonal(nn.Linear(24, 20), orthogonal_map=method)
    with torch.no_grad():
        layer.parametrizations.weight.original.add_(randn(20, 24).triu(1))
    report = pumice.check(nn.Sequential(layer), [(randn(3, 24),)], form=form)
    assert (report.placements, report["dispatches"]) == (["gpu"], 1)


def test_program_does_not_grow_with_the_matrix(pumice):
    def size(side):
        call = (well_conditioned(side, side),)
        lowered = pumice.lower(pumice.export(linalg.inv, call))
        assert_matches(
            pumice.run(lowered.program, [call])[0]["output_0"], call[0].inverse().numpy()
        )
        return lowered.report["dispatches"]

    assert size(200) == size(20)


@pytest.mark.parametrize(
    "constant",
    [
        lambda m: torch.fft.fft(m.table).real + m.table,
        lambda m: m.table.topk(5).values,
        lambda m: m.layer(m.table)[0],
        lambda m: torch.nn.functional.scaled_dot_product_attention(*[m.table[None, None]] * 3),
    ],
    ids=["fourier", "topk", "recurrence", "attention"],
)
def test_a_constant_that_needs_an_algorithm_can_be_factored(pumice, constant):
    members = {"table": torch.randn(5, 16), "layer": torch.nn.GRU(16, 8)}
    model = Holder(lambda m, x: x * torch.linalg.svdvals(constant(m)), **members)
    pumice.check(model, [(torch.randn(5),)], flags=["--cpu-only"], all_on_gpu=False)
