"""The examples, and their real models against PyTorch. The weights come from Hugging Face."""

import subprocess
import sys

import pytest
import torch
from harness import ROOT, assert_matches, cosine, eager_results


def check_both_precisions(pumice, archive, module, calls, most_dispatches):
    expected = [results["output_0"] for results in eager_results(module, calls)]
    for precision in ("fp32", "fp16"):
        flags = ["--target", "native", "--precision", precision, "--require-gpu"]
        lowered = pumice.lower(archive, *flags)
        assert lowered.report.placements == ["gpu"]
        assert lowered.report["dispatches"] <= most_dispatches
        for results, wanted in zip(pumice.run(lowered.program, calls), expected, strict=True):
            if precision == "fp32":
                assert_matches(results["output_0"], wanted, 1e-4)
            else:
                assert cosine(results["output_0"], wanted) >= 0.9999


def test_demo_reads_digits():
    command = [sys.executable, ROOT / "examples/digits/demo.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Read 351 of 360" in output
    assert "Device: " in output


@pytest.mark.network
def test_resnet18_matches_pytorch(pumice):
    import classify

    model = classify.load_model()
    call = (classify.load_image(model, classify.CAT),)
    check_both_precisions(pumice, pumice.export(model, call), model, [call], most_dispatches=30)


@pytest.mark.network
def test_minilm_traced_at_8_tokens_matches_pytorch_at_other_lengths(pumice):
    import rank

    def tokens(*lengths):
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        return torch.randint(1000, 30000, mask.shape) * mask, mask.long()

    embedder = rank.Embedder()
    archive = pumice.folder / "minilm.pt2"
    torch.export.save(rank.export(embedder), archive)
    calls = [tokens(1), tokens(37, 20, 3), tokens(512)]
    check_both_precisions(pumice, archive, embedder, calls, most_dispatches=60)


@pytest.mark.network
def test_classifier_sees_a_cat(monkeypatch, capsys):
    import classify

    monkeypatch.setattr(sys, "argv", ["classify.py"])
    classify.main()
    assert "cat" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.network
def test_ranking_puts_the_answer_first(monkeypatch, capsys):
    import rank

    monkeypatch.setattr(sys, "argv", ["rank.py"])
    rank.main()
    assert "Wrap the loaf" in capsys.readouterr().out.splitlines()[1]


@pytest.mark.network
@pytest.mark.slow
def test_distilgpt2_keeps_its_large_embedding_on_the_gpu(pumice):
    """The 154 MB embedding is tied to the output projection, and past the binding range."""
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, ids):
            return self.model(input_ids=ids, use_cache=False).logits

    calls = [(torch.randint(50257, (1, length)),) for length in (8, 1, 45)]
    sizes = ({1: torch.export.Dim("length", min=1, max=1024)},)
    pumice.check(Logits(), calls, sizes, flags=["--require-gpu"])
