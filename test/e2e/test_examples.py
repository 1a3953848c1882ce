"""The examples, and their real models against PyTorch. The weights come from Hugging Face."""

import re
import subprocess
import sys
import wave

import numpy as np
import pytest
import torch
from harness import ROOT, assert_matches, cosine, eager_results


# Lavapipe takes minutes to compile and emulate the matrix units for a whole model.
@pytest.fixture(params=["fp32", pytest.param("fp16", marks=pytest.mark.slow)])
def precision(request):
    return request.param


def check_on_gpu(pumice, archive, module, calls, precision, most_dispatches):
    lowered = pumice.lower(archive, "--target", "native", "--precision", precision, "--require-gpu")
    assert lowered.report.placements == ["gpu"]
    assert lowered.report["dispatches"] <= most_dispatches
    pairs = zip(pumice.run(lowered.program, calls), eager_results(module, calls), strict=True)
    for actual, expected in pairs:
        if precision == "fp32":
            assert_matches(actual["output_0"], expected["output_0"], 1e-4)
        else:
            assert cosine(actual["output_0"], expected["output_0"]) >= 0.9999


def test_demo_reads_digits():
    command = [sys.executable, ROOT / "examples/digits/demo.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Read 351 of 360" in output
    assert "Device: " in output


@pytest.mark.network
def test_resnet18_matches_pytorch(pumice, precision):
    import classify

    model = classify.load_model()
    call = (classify.load_image(model, classify.CAT),)
    check_on_gpu(pumice, pumice.export(model, call), model, [call], precision, most_dispatches=30)


@pytest.mark.network
def test_minilm_traced_at_8_tokens_matches_pytorch_at_other_lengths(pumice, precision):
    import rank

    def tokens(*lengths):
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        return torch.randint(1000, 30000, mask.shape) * mask, mask.long()

    embedder = rank.Embedder()
    archive = pumice.folder / "minilm.pt2"
    torch.export.save(rank.export(embedder), archive)
    calls = [tokens(1), tokens(37, 20, 3), tokens(512)]
    check_on_gpu(pumice, archive, embedder, calls, precision, most_dispatches=60)


@pytest.mark.network
def test_classifier_sees_a_cat(monkeypatch, capsys):
    import classify

    monkeypatch.setattr(sys, "argv", ["classify.py"])
    classify.main()
    assert "cat" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.network
@pytest.mark.slow
def test_detector_matches_pytorch_at_any_size_of_picture(pumice):
    import detect
    import numpy as np
    from PIL import Image

    detector = detect.Detector(side=224, threshold=0.7)
    torch.export.save(detect.export(detector), pumice.folder / "detector.pt2")
    program = pumice.lower("detector.pt2", "--require-gpu").program
    cat = Image.open(detect.CAT)
    pictures = [cat, cat.resize((1920, 1080)), Image.new("RGB", (64, 48))]
    calls = [(torch.from_numpy(np.array(picture)),) for picture in pictures]
    pumice.compare(program, detector, calls, tolerance=1e-3)
    assert [detector.network.config.id2label[int(n)] for n in detector(*calls[0])[2]] == ["cat"]


@pytest.mark.network
def test_ranking_puts_the_answer_first(monkeypatch, capsys):
    import rank

    monkeypatch.setattr(sys, "argv", ["rank.py"])
    rank.main()
    assert "Wrap the loaf" in capsys.readouterr().out.splitlines()[1]


@pytest.mark.network
def test_piper_matches_onnx_runtime(pumice):
    """Scales of 0 silence its random operators."""
    import onnx_harness
    import speak

    voice = speak.hf_hub_download(speak.REPOSITORY, speak.VOICE)
    ids = np.random.default_rng(0).integers(1, 100, (1, 8))
    calls = [(ids, np.array([8]), np.float32([0, 1, 0]))]
    onnx_harness.check(pumice, voice, calls, "--require-gpu", tolerance=1e-3)


@pytest.mark.network
@pytest.mark.slow
def test_piper_speaks(monkeypatch, tmp_path):
    import speak

    monkeypatch.setattr(sys, "argv", ["speak.py", "-o", str(tmp_path / "speech.wav")])
    speak.main()
    with wave.open(str(tmp_path / "speech.wav")) as speech:
        assert 2 < speech.getnframes() / speech.getframerate() < 6


@pytest.mark.network
def test_each_lora_adapter_gives_pytorchs_answer():
    command = [sys.executable, ROOT / "examples/lora/swap.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [float(error) < 1e-4 for error in re.findall(r"PyTorch by (.*)", output)] == [True] * 2
    assert re.findall(r" is '(.*)'", output) == [
        "The soup was dreadful.",
        "Our flight was a delight.",
    ]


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
