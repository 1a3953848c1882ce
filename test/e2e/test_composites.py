"""Mixtures of experts, fused layers, observers and other operators of many parts."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.ao import quantization
from torch.export import Dim


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(randn(5, 24, 16).bfloat16(), requires_grad=False)
        self.weight[2] = torch.nan

    def forward(self, rows, ends):
        return F.grouped_mm(rows.bfloat16(), self.weight.mT, offs=ends).float()


def grouped_call(*counts):
    return randn(sum(counts), 16), torch.tensor(counts).cumsum(0).int()


def test_an_expert_without_rows_counts_for_nothing(pumice):
    counts = [
        (3, 4, 0, 1, 2),
        (0, 0, 0, 1, 0),
        (1, 0, 0, 0, 1),
        (1, 1, 0, 7, 1),
        (700, 0, 0, 129, 1),
    ]
    calls = [grouped_call(*each) for each in counts]
    pumice.check(Experts(), calls, ({0: Dim("rows", min=1)}, None), tolerance=1e-2)


def test_decreasing_offsets_fail_the_call(pumice):
    rows, ends = grouped_call(3, 4, 0, 1, 2)
    program = pumice.lower(pumice.export(Experts(), (rows, ends))).program
    assert "offs must not decrease" in pumice.refusal(program, (rows, ends.flip(0)))


def test_mixture_of_experts_as_transformers_exports_it(pumice):
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 48, "initializer_range": 0.2}
    config = transformers.MixtralConfig(vocab_size=8, num_hidden_layers=1, **sizes)
    block = transformers.AutoModelForCausalLM.from_config(config).model.layers[0].mlp
    calls = [(randn(1, length, 32),) for length in (6, 1, 90)]
    report = pumice.check(block, calls, ({1: Dim.DYNAMIC(max=128)},))
    assert report.placements == ["gpu"]


def test_integers_are_counted_as_on_cuda(pumice):
    """An export made there counts each expert's rows so. The CPU takes only floats."""
    (pumice.folder / "count.model").write_text(
        "model { input %ids: i32[50] "
        "%counts: i32[7] = aten.histc.default(self=%ids, bins=7, min=0, max=6) output %counts }"
    )
    ids = torch.randint(8, (50,), dtype=torch.int32)
    counts = pumice.run(pumice.lower("count.model").program, [(ids,)])[0]["output_0"]
    assert counts.tolist() == ids.float().histc(7, 0, 6).tolist()


def test_fused_encoder_layer(pumice):
    layer = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True).eval()

    class Padded(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, x, padding):
            return self.layer(x, src_key_padding_mask=padding)

    def call(*lengths):
        return randn(2, max(lengths), 16), torch.arange(max(lengths)) >= torch.tensor(lengths)[
            :, None
        ]

    calls, length = [call(5, 3), call(1, 1), call(9, 40)], {1: Dim("length", max=64)}
    with torch.no_grad():
        exported = torch.export.export(Padded(), calls[0], dynamic_shapes=[length] * 2, strict=True)
    torch.export.save(exported, pumice.folder / "layer.pt2")
    lowered = pumice.lower("layer.pt2")
    assert "aten._transformer_encoder_layer_fwd.default" in lowered.report.ops_on("gpu")
    pumice.compare(lowered.program, Padded(), calls)


def test_distinct_slices(pumice):
    def function(x):
        both = {"return_inverse": True, "return_counts": True}
        consecutive = torch.unique_consecutive(x, dim=0, **both)
        return x.unique(dim=0, **both), x[:20].unique(dim=1, **both), consecutive

    pumice.check(function, [(torch.randint(-1, 2, (3000, 3)),), (torch.ones(3000, 3).long(),)])


def trained_with_observers():
    module = nn.Sequential(quantization.QuantStub(), nn.Linear(8, 6), quantization.DeQuantStub())
    module.qconfig = quantization.get_default_qat_qconfig("fbgemm")
    quantization.prepare_qat(module, inplace=True)
    module(randn(16, 8))
    return module


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_observers_keep_observing(pumice, form):
    calls = [(randn(4, 8) * scale,) for scale in (1, 30, 100, 1)]
    pumice.check(trained_with_observers(), calls, form=form)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_observers_that_are_off_fold(pumice):
    module = trained_with_observers().apply(quantization.disable_observer)
    report = pumice.check(module, [(randn(4, 8) * scale,) for scale in (1, 3)])
    assert len(report.ops_on("folded")) == 1
    assert report["dispatches"] == 2
