"""One test for each kind of silently wrong answer that the design rules out."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch import nn, rand, randint, randn
from torch.export import Dim


@pytest.fixture(params=["generic", "android"])
def target(request):
    """Neither has any optional feature. One keeps tensors in buffers, the other in textures."""
    return ["--target", request.param]


def write_target(pumice, **keys):
    path = pumice.folder / "target.json"
    path.write_text(json.dumps(keys))
    return path


def two_convolutions():
    return nn.Sequential(nn.Conv1d(3, 6, 3, padding=1), nn.Tanh(), nn.Conv1d(6, 5, 3, padding=1))


def test_storage_follows_the_bound_and_not_the_traced_size(pumice):
    model = two_convolutions()
    archive = pumice.export(model, (randn(1, 3, 16),), ({2: Dim.DYNAMIC},))
    flags = ["--target", write_target(pumice, maxImageDimension2D=32, maxImageDimension3D=8)]
    flags += ["--storage", "texture", "--require-gpu"]

    def textures(*bound, longest):
        lowered = pumice.lower(archive, *flags, *bound)
        pumice.compare(lowered.program, model, [(randn(1, 3, n),) for n in (16, longest, 3)])
        return set(lowered.report.tensors_in("texture"))

    assert "tanh" in textures("--bound", "input:2=24", longest=24)
    assert "tanh" not in textures("--bound", "input:2=5000", longest=5000)
    assert "tanh" not in textures(longest=9001)


def test_a_difference_is_bounded_by_the_least_that_is_subtracted(pumice):
    def model(x, skipped):
        rest = x[skipped.shape[0] :].softmax(0)
        return rest.cumsum(0) + skipped.sum()

    sizes = ({0: Dim("whole", min=900, max=1000)}, {0: Dim("skipped", min=2, max=890)})
    calls = [(randn(whole), rand(skipped) / 900) for whole, skipped in [(900, 890), (1000, 2)]]
    small = write_target(pumice, maxImageDimension2D=64, maxImageDimension3D=4)
    pumice.check(model, calls, sizes, flags=["--target", small, "--storage", "texture"])


def test_a_call_outside_the_bounds_is_refused(pumice):
    sizes = ({0: Dim("rows", min=3, max=10)},) * 2
    archive = pumice.export(lambda a, b: a * b, (randn(4), randn(4)), sizes)
    program = pumice.lower(archive).program
    assert "10" in pumice.refusal(program, (randn(11), randn(11)))
    assert "inputs_0" in pumice.refusal(program, (randn(2), randn(2)))
    assert "inputs_1" in pumice.refusal(program, (randn(5), randn(6)))


def test_symbolic_arguments_are_read_at_each_call(pumice, target, form):
    def model(x, shift):
        width = x.shape[1]
        padded = F.pad(x, (width // 2, shift), value=-1.5)
        return padded.clamp(-width, width - 2), torch.arange(shift, shift + width) * width

    calls = [(randn(3, width) * 20, shift) for width, shift in [(6, 3), (29, 11), (4, 2)]]
    sizes = ({1: Dim("width", min=4, max=29)}, Dim.DYNAMIC)
    pumice.check(model, calls, sizes, flags=target, form=form)


@pytest.mark.parametrize("shape", [(6, 5), (2, 5, 9), (2, 5, 3, 1, 2)])
def test_batch_norm_runs_at_every_rank_that_is_accepted(pumice, target, shape):
    mean, variance = randn(5), rand(5) + 0.5
    calls = [(randn(shape), mean, variance)]
    pumice.check(lambda *xs: F.batch_norm(*xs).relu(), calls, flags=target)


def test_comparisons_and_copies_do_not_split_the_graph(pumice, target, form):
    def model(scores, limit):
        keep = (scores > limit) | (scores.clone().copy_(scores) == 0)
        return torch.where(keep, scores, limit).softmax(-1), keep, keep.sum(0)

    calls = [(randint(-3, 4, (5, 7)).float(), randn(7))]
    assert pumice.check(model, calls, flags=target, form=form).placements == ["gpu"]


def test_padding_lanes_never_reach_a_result(pumice, target):
    def model(x, weight):
        # At zero these give infinity, NaN and one. Two readers make each a stored tensor.
        stored = [x.rsqrt().cumsum(-1), (x / x).cumsum(0), x.cos().softmax(0)]
        products = [(y @ weight, y @ y.T) for y in stored]
        return products, (x * float("inf")).sum(-1), (-x).amax(-1), x.log().T @ x

    calls = [(rand(5, width) + 0.5, randn(width, 2)) for width in (11, 6, 3)]
    width = Dim("width", min=2, max=11)
    pumice.check(model, calls, ({1: width}, {0: width}), flags=target)


def test_broadcasting_follows_a_resize_to_and_from_one(pumice, target):
    sizes = ({0: Dim("a", min=1, max=6)}, {0: Dim("b", min=1, max=6), 1: Dim("c", min=1, max=6)})
    calls = [
        (randn(a, 1, 1), randn(b, c)) for a, b, c in [(3, 4, 5), (1, 6, 1), (6, 1, 6), (1,) * 3]
    ]
    pumice.check(lambda x, y: ((x + y).softmax(-1), x * y), calls, sizes, flags=target)


def test_every_element_is_written_at_any_rank_and_grid(pumice, storage):
    shapes = [(), (301,), (1, 1, 77), (2, 3, 1, 2, 2, 3), (900, 2)]
    few_groups = write_target(pumice, maxComputeWorkGroupCount=[4, 65535, 65535])
    pumice.check(
        lambda *xs: [(x - 2).abs() for x in xs] + [xs[-1].log_softmax(1)],
        [tuple(map(randn, shapes))],
        flags=["--target", few_groups, "--storage", storage],
    )


def test_scalar_arithmetic_is_pytorchs(pumice, target):
    def model(small, divisor, wide, long, half):
        return (
            (small // divisor, small % divisor, small.div(divisor, rounding_mode="trunc")),
            (wide + 1, wide * 5, wide // 3),
            (long * long, long // -7, long.sum(), long > 2**40),
            half // torch.full_like(half, 0.1),
        )

    call = (
        torch.arange(-9, 9, dtype=torch.int32),
        torch.tensor([4, -4, 3] * 6, dtype=torch.int32),
        randint(2**30, 2**31 - 2, (9,), dtype=torch.int32),
        randint(-(2**45), 2**45, (9,)),
        torch.arange(1, 12).half(),
    )
    pumice.check(model, [call], flags=target, tolerance=0)


def test_drivers_cannot_reason_from_infinite_or_zero_constants(pumice, target):
    def model(x):
        return (-torch.inf - x).abs(), x.lerp(x * 2, 1.0), x / 0.0, torch.zeros_like(x) / x, x / x

    pumice.check(model, [(torch.tensor([1.5, -2, 0, torch.inf, torch.nan]),)], flags=target)


def test_empty_results(pumice, storage):
    def model(x):
        return x.diagonal(9), *x.split([0, 3]), x[:0] @ x.T, x[:, :0].softmax(0), x[:0].cumsum(1)

    pumice.check(model, [(randn(3, 5),)], flags=["--storage", storage])


def test_fp16_storage_needs_no_optional_feature(pumice, target):
    flags = [*target, "--precision", "fp16"]
    pumice.check(two_convolutions(), [(randn(2, 3, 21),)], flags=flags, tolerance=5e-3)
    description = pumice("inspect", "model.pumice", "--plan", "baseline").stdout
    assert "shaderFloat16" not in description
    assert "storageBuffer16BitAccess" not in description


class MaskedAttentionBlock(nn.Module):
    """Its `expand` weight and that layer's result are 64 KiB each."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(64, 3 * 64)
        self.expand = nn.Linear(64, 256)
        self.norm = nn.LayerNorm(256)

    def forward(self, x, visible):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=visible[:, None, None])
        return self.norm(F.gelu(self.expand(x + mixed.transpose(1, 2).flatten(2))))


def test_a_device_with_tiny_limits_runs_masked_attention(pumice, storage, form):
    tiny = write_target(
        pumice,
        maxImageDimension2D=64,
        maxImageDimension3D=64,
        maxStorageBufferRange=4096,
        maxPerStageDescriptorStorageBuffers=4,
    )
    call = (randn(1, 64, 64), torch.arange(64)[None] < 50)
    flags = ["--target", tiny, "--require-gpu", "--storage", storage]
    pumice.check(MaskedAttentionBlock(), [call], flags=flags, form=form)


def test_a_window_is_defined_where_part_of_a_split_sum_is_empty(pumice):
    tiny = write_target(pumice, maxStorageBufferRange=4096)
    calls = [(randn(3, channels, 5), randn(33, channels, 5)) for channels in (7, 16, 1)]
    sizes = [{1: Dim("channels", min=1, max=16)}] * 2
    pumice.check(lambda x, w: F.conv1d(x.tanh(), w), calls, sizes, flags=["--target", tiny])


def test_too_many_windows_send_a_node_to_the_cpu_unless_its_size_can_be_guarded(pumice):
    def model(x):
        return x.permute(0, 4, 2, 1, 3)

    flags = ["--target", write_target(pumice, maxStorageBufferRange=4096)]
    sizes = [dict.fromkeys((2, 3), Dim.AUTO(min=7, max=130))]
    calls = [(randn(4, 4, *sizes, 3),) for sizes in ((7, 11), (130, 65))]
    report = pumice.check(model, calls, sizes, flags=flags, all_on_gpu=False)
    assert "too many windows" in report.node("permute")["reason"]

    # As with no bound, the node stays where small calls fit.
    pumice.check(
        model, [(randn(4, 4, 3, 2, 3),)], [dict.fromkeys((2, 3), Dim.AUTO(max=130))], flags=flags
    )
    assert "tighter --bound" in pumice.refusal("model.pumice", calls[1])


def test_the_windows_of_many_nodes_are_limited_together(pumice):
    def model(*planes):
        return [plane.mT + 1 for plane in planes]

    flags = ["--target", write_target(pumice, maxStorageBufferRange=4096)]
    call = tuple(randn(3, 17, 68) for _ in range(70))
    report = pumice.check(model, [call], flags=flags, all_on_gpu=False)
    assert report["dispatches"] < 30_000


def test_many_indices_of_unbounded_length_stay_on_the_gpu(pumice):
    def model(table, i, j, k):
        return table[i, j, k], table.index_put((i, j, k), table[k, j, i], accumulate=True)

    calls = [(randn(n, n, n), *torch.randint(-n, n, (3, m))) for n, m in ((5, 9), (3, 40))]
    calls = [tuple(x.clone() for x in call) for call in calls]
    pumice.check(
        model,
        calls,
        [dict.fromkeys(range(3), Dim("n")), *[{0: Dim("m")}] * 3],
        flags=["--require-gpu"],
    )


def test_tensors_that_are_each_read_in_several_places_stay_on_the_gpu(pumice):
    def spline(bins, *tables):
        lows, highs = ([table.gather(1, bins + step) for table in tables] for step in (0, 1))
        rises = [high - low for low, high in zip(lows, highs, strict=True)]
        return (rises[0] * rises[1] + lows[2] * lows[0]) * (rises[2] * lows[1] - highs[0])

    calls = [(torch.randint(10, (rows, 1)), *torch.randn(3, rows, 11)) for rows in (5, 70)]
    calls = [tuple(tensor.clone() for tensor in call) for call in calls]
    pumice.check(spline, calls, [{0: Dim.DYNAMIC}] * 4, flags=["--require-gpu"])


@pytest.mark.parametrize("width", [8, 4096])
def test_rows_assigned_in_a_loop_share_kernels(pumice, width):
    def assigned(x):
        y = torch.zeros_like(x)
        for row in range(60):
            y[row] = x[row] * row
        return y

    call = (torch.randn(60, width),)
    lowered = pumice.lower(pumice.export(assigned, call))
    pumice.compare(lowered.program, assigned, [call])
    assert lowered.report["dispatches"] <= 6


def test_a_sum_of_many_inputs_stays_on_the_gpu(pumice):
    pumice.check(lambda *terms: sum(terms), [tuple(randn(4) for _ in range(90))])


H100 = "--target=h100 --precision=fp16"
DESKTOP = "--target=desktop --precision=fp16"


@pytest.mark.parametrize(
    ("function", "call", "shapes", "flags"),
    [
        (lambda *terms: sum(terms), tuple(randn(4) for _ in range(400)), None, H100),
        (
            lambda x: x.tanh().mean((1, 2)),
            (randn(64, 9, 9),),
            [{1: Dim("h", max=33), 2: Dim("w", max=32)}],
            H100,
        ),
        (
            nn.Sequential(nn.Conv2d(4, 128, 1), nn.GroupNorm(32, 128)),
            (randn(1, 4, 384, 384),),
            None,
            H100,
        ),
        (lambda x: x.amax(-1), (torch.empty(64, 200_000),), None, DESKTOP),
        (
            nn.Sequential(nn.RMSNorm(576), nn.Linear(576, 2048, bias=False)),
            (randn(1, 576),),
            None,
            f"{DESKTOP} --quantize=int4",
        ),
        (
            nn.Sequential(
                nn.Conv2d(384, 384, 1),
                nn.Conv2d(384, 384, 7, padding=3, groups=384),
                nn.Conv2d(384, 384, 1),
            ),
            (randn(1, 384, 14, 14),),
            None,
            "--precision=fp16",
        ),
    ],
    ids=["many inputs", "masked steps", "short groups", "long rows", "levels", "wide windows"],
)
def test_no_kernel_is_too_large_for_a_driver_to_compile_quickly(
    pumice, function, call, shapes, flags
):
    program = pumice.lower(pumice.export(function, call, shapes), *flags.split()).program
    pumice("inspect", program, "--spirv", "kernels")
    assert max(path.stat().st_size for path in pumice.folder.glob("kernels/**/*.spv")) < 128 * 1024


def test_a_long_dot_product_loses_no_terms_on_the_cpu(pumice):
    x = torch.full((8_000_000,), 1.1)
    lowered = pumice.lower(pumice.export(lambda x: x @ x, (x,)), "--cpu-only")
    (results,) = pumice.run(lowered.program, [(x,)])
    assert results["output_0"] == pytest.approx((x.double() @ x.double()).item(), rel=2e-5)


def test_a_long_sum_over_short_unbounded_axes(pumice):
    calls = [(randn(*sizes),) for sizes in ((2, 480, 7), (3, 480, 1200))]
    pumice.check(lambda x: x.sum(), calls, [{0: Dim("a"), 2: Dim("b")}])


def test_a_generous_bound_does_not_stop_a_small_call(pumice):
    sizes = ({0: Dim("n", min=1, max=2**24)},)
    report = pumice.check(lambda x: (x @ x.T).tanh().cumsum(1), [(randn(7, 4),)], sizes)
    assert report["activation_bytes"] is None


@pytest.mark.parametrize("name", ["android15", "adreno", "mali", "apple", "desktop", "native"])
def test_built_in_targets_give_the_same_answer(pumice, name):
    call = (randn(1, 9, 64), torch.arange(9)[None] < 7)
    flags = ["--target", name, "--precision", "fp16"]
    pumice.check(MaskedAttentionBlock(), [call], flags=flags, tolerance=1e-2)


def test_a_device_that_falls_short_is_refused_with_the_limit_named(pumice):
    device = json.loads(pumice("devices", "--json").stdout)
    width = 8 * device["maxImageDimension2D"]
    roomy = write_target(pumice, maxImageDimension2D=width, maxImageDimension3D=1)
    call = (randn(2, width),)
    archive = pumice.export(lambda x: x.softmax(1).cumsum(0), call)
    program = pumice.lower(archive, "--target", roomy, "--storage", "texture").program
    assert "maxImageDimension2D" in pumice.refusal(program, call)
