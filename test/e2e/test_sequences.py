"""Recurrent layers, Fourier transforms, and the complex values between them."""

import pytest
import torch
from torch import nn, randn
from torch.export import Dim


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(5, 7, 2, bidirectional=True, proj_size=3),
        lambda: nn.GRU(5, 6, bias=False),
        lambda: nn.RNN(5, 4, 2, nonlinearity="relu"),
    ],
    ids=["lstm", "gru", "rnn"],
)
def test_recurrent_layers(pumice, build):
    calls = [(randn(3, batch, 5),) for batch in (2, 5, 1)]
    pumice.check(build(), calls, ({1: Dim("batch", min=1, max=5)},))


def test_backward_steps_are_read_from_an_image(pumice):
    model = nn.RNN(3, 2, bidirectional=True)
    pumice.check(model, [(randn(4, 4, 3),)], flags=["--storage", "texture"])


def test_spectrogram_and_back(pumice, form):
    def filtered(audio):
        window = torch.hann_window(40)
        spectrum = torch.stft(audio, 48, 12, 40, window, return_complex=True)
        power = spectrum[..., :-1].abs() ** 2
        return power, torch.istft(spectrum * spectrum.abs().sigmoid(), 48, 12, 40, window)

    pumice.check(filtered, [(randn(2, 300),)], form=form)


def test_transforms_of_dynamic_length(pumice):
    def transform(x):
        return torch.view_as_real(torch.fft.rfft(x, norm="ortho")), torch.fft.fft2(x).real

    calls = [(randn(3, n),) for n in (16, 37, 4)]
    pumice.check(transform, calls, ({1: Dim.DYNAMIC(min=4, max=64)},))


def test_transforms_of_any_length_on_the_cpu(pumice):
    def transform(x, prime):
        return torch.view_as_real(torch.fft.fft(x)), torch.view_as_real(torch.fft.rfft(prime))

    calls = [(randn(3, n), randn(1031)) for n in (16, 37, 2, 5000)]
    pumice.check(transform, calls, ({1: Dim.DYNAMIC}, None), flags=["--cpu-only"], all_on_gpu=False)


def test_a_long_transform_needs_no_large_matrix(pumice):
    def convolve(x, kernel):
        return torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(kernel, 6000).conj())

    call = (randn(2, 6000), randn(100))
    program = pumice.lower(pumice.export(convolve, call)).program
    pumice.compare(program, convolve, [call])
    assert program.stat().st_size < 2 << 20


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(9, 4), randn(9, 4))[1:])

    def forward(self, x):
        pairs = torch.view_as_complex(x.reshape(-1, 4, 2))
        turned = pairs * self.turns[: x.shape[0]] / (pairs + 2j)
        return torch.view_as_real(turned).flatten(1), torch.exp(1j * x).angle()


def test_complex_weights_and_constants(pumice, form):
    calls = [(randn(n, 8),) for n in (5, 8)]
    pumice.check(Rotary(), calls, ({0: Dim("n", min=2, max=8)},), form=form)


def write_through_a_real_view(x):
    spectrum = torch.fft.fft(x)
    spectrum.imag.zero_()
    return spectrum.abs()


def test_a_write_through_a_real_view_of_a_spectrum(pumice):
    pumice.check(write_through_a_real_view, [(randn(8),)])
