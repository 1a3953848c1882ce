"""The dtypes that no kernel computes in: complex, uint16, uint32 and float8."""

import copy

import pytest
import torch
import torch.nn.functional as F
from harness import Holder, Lambda
from torch.export import Dim, export
from torch.testing import assert_close

import pumice as package

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


def complex_normal(*sizes, dtype=torch.complex64):
    return torch.randn(sizes, dtype=dtype)


def check(model, calls, shapes=None, *, form="default", **closeness):
    """Through Python, where tensors keep their dtypes. Inputs are compared after the call too."""
    model = model if isinstance(model, torch.nn.Module) else Lambda(model)
    exported = export(
        copy.deepcopy(model), copy.deepcopy(calls[0]), dynamic_shapes=shapes and (shapes,)
    )
    program = package.lower(exported.run_decompositions() if form == "core" else exported)
    for call in calls:
        ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
        with torch.no_grad():
            expected = model(*theirs)
        limits = {"rtol": 1e-4, "atol": 1e-4, "equal_nan": True} | closeness
        assert_close((program(*ours), ours), (expected, theirs), **limits)
    return program


def test_complex_inputs_outputs_and_state(form):
    def function(m, z, written):
        m.total.mul_(0.5j).add_(z.sum(0))
        written[1:] *= m.total[0]
        return z * m.total, z, z.abs()

    module = Holder(function, total=complex_normal(3))
    calls = [(complex_normal(n, 3), complex_normal(4)) for n in (5, 1, 2)]
    program = check(module, calls, ({0: Dim.AUTO}, None), form=form)
    assert (program.inputs[1].dtype, program.inputs[1].max_shape) == ("complex64", (4,))


def test_complex_arrays_on_the_command_line(pumice):
    call = (complex_normal(2, 3), complex_normal(dtype=torch.complex128), torch.randn(8))
    archive = pumice.export(lambda a, b, x: (a.mH, b * 2, torch.fft.rfft(x)), call)
    [result] = pumice.run(pumice.lower(archive).program, [call])
    actual = [torch.from_numpy(result[f"output_{index}"]) for index in range(3)]
    assert_close(actual, [call[0].mH, call[1] * 2, torch.fft.rfft(call[2])])
    pumice("verify", archive)


def test_complex_products(form):
    def function(m, a, b):
        return (
            a @ b,
            F.linear(a, b.T, m.bias),
            torch.einsum("ij,jk,k->i", a, b, m.bias),
            torch.vdot(a[0], b[:, 0]),
            F.conv1d(a[None], m.kernel, m.bias[:2]),
            torch.addmm(m.bias, a, b, beta=2),
        )

    module = Holder(function, bias=complex_normal(5), kernel=complex_normal(2, 3, 2))
    check(module, [(complex_normal(3, 4), complex_normal(4, 5))], form=form)


def test_complex_constants_beside_real_tensors(form):
    def function(z, x):
        made = torch.full((3,), 1 - 2j) + torch.ones(3, dtype=z.dtype) + torch.tensor([1j, 2, 3])
        return (
            torch.cat([z * made, x]),
            z.masked_fill(x > 0, 2j),
            F.pad(z, (1, 2), value=3.0),
            1 - z,
            x.type_as(z),
            z.norm(),
            z**2 / 3j,
        )

    check(function, [(complex_normal(3), torch.randn(3))], form=form)


def test_writes_through_complex_views():
    def function(x, z):
        pairs, z = x.clone(), z.clone()
        torch.view_as_complex(pairs)[1:].mul_(z[1:])
        earlier = z.conj()
        z.real.add_(z.imag)
        z.narrow(0, 1, 2).imag.mul_(3)
        torch.view_as_real(z)[0, 1] = 7
        earlier[2] += 1j
        earlier.resolve_conj().zero_()
        return pairs, z, earlier * 1

    check(function, [(torch.randn(3, 2), complex_normal(3))])


def test_an_unsafe_split_copies_a_pending_conjugate_or_negation():
    def function(x, z):
        x, z = x.clone(), z.clone()
        x.unsafe_split(2)[1].mul_(2)
        torch._neg_view(x).unsafe_split(2)[0].zero_()
        z.conj().unsafe_chunk(2)[0].zero_()
        z.conj().imag.unsafe_split_with_sizes([3, 1])[1].zero_()
        return x, z

    check(function, [(torch.randn(4), complex_normal(4))])


def test_complex_tensors_pass_through_a_branch():
    def function(z, x):
        return torch.cond(x.sum() > 0, lambda z, x: z * x, lambda z, x: z + 1, (z, x))

    check(function, [(complex_normal(3), sign * torch.rand(3)) for sign in (1, -1)])


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32])
def test_wide_unsigned_integers(dtype):
    def function(u, x):
        joined = torch.cat([u[1:], x.to(dtype)])
        return u.double().float(), u.long(), joined, u == u[3], u * u, u.view(torch.uint8)

    top = torch.iinfo(dtype).max
    call = (torch.tensor([0, 5, top // 2 + 1, top]).to(dtype), torch.tensor([40000.7, 3]))
    check(function, [call], rtol=0, atol=0)


def test_float8_has_pytorchs_values_and_rounding():
    def function(bits, x):
        values = [bits.view(dtype).float() for dtype in FLOAT8]
        return values, [x.to(dtype).view(torch.uint8) for dtype in FLOAT8]

    bits = torch.arange(256, dtype=torch.uint8)
    exact = torch.cat([bits.view(dtype).float() for dtype in FLOAT8]).nan_to_num().unique()
    x = torch.cat([exact, (exact[1:] / 2 + exact[:-1] / 2), torch.randn(200) * 9])
    check(function, [(bits, x[x.abs() <= 448])], rtol=0, atol=0)


def test_float8_inputs_outputs_and_packed_weights():
    weight = torch.randn(512, 512).to(FLOAT8[0])
    module = Holder(lambda m, x: F.linear(x.float(), m.w.float()).to(FLOAT8[1]), w=weight)
    x = torch.eye(512)[:3].to(FLOAT8[0])
    program = package.lower(export(module, (x,)), target="native")
    assert program(x).dtype == FLOAT8[1]
    assert_close(program(x).float(), module(x).float())
    assert program.report["program_bytes"] < 1.5 * weight.numel()


def test_the_bits_of_halves():
    def function(bits, x):
        return bits.view(torch.float16), x.half().view(torch.int16), x.view(torch.float16)[1::2]

    bits = torch.arange(-(2**15), 2**15, 7, dtype=torch.int16)
    check(function, [(bits, torch.randn(64) * torch.logspace(-9, 6, 64))], rtol=0, atol=0)
