import numpy as np
import pytest

from spectfarm.observers import difference_of_gaussians, gabor, laguerre_gauss, offsets, square_octaves

SIZE = 512
FX, FY = np.meshgrid(np.fft.fftfreq(SIZE), np.fft.fftfreq(SIZE))
FREQUENCY = np.hypot(FX, FY)


def test_square_channels_are_flat_octaves():
    for band, channel in enumerate(square_octaves(*offsets(SIZE), 3, 1 / 32)):
        power = abs(np.fft.fft2(channel)) ** 2 / SIZE**2
        inside = (2**band / 32 <= FREQUENCY) & (2**band / 16 > FREQUENCY)
        assert power[inside].sum() > 0.98
        assert np.median(power[inside]) * inside.sum() == pytest.approx(1, abs=0.03)


def test_difference_of_gaussians_has_its_frequency_profile():
    for j, channel in enumerate(difference_of_gaussians(*offsets(SIZE), 3, 0.015, 2)):
        width = 0.015 * 2**j
        expected = np.exp(-((FREQUENCY / (1.67 * width)) ** 2) / 2) - np.exp(-((FREQUENCY / width) ** 2) / 2)
        np.testing.assert_allclose(abs(np.fft.fft2(channel)) / SIZE, expected / np.linalg.norm(expected), atol=1e-6)


def test_laguerre_gauss_channels_are_orthonormal():
    channels = laguerre_gauss(*offsets(128), 6, 14).reshape(6, -1)
    np.testing.assert_allclose(channels @ channels.T, np.eye(6), atol=1e-6)


def test_gabor_channels_span_their_octave_at_half_maximum():
    channels = gabor(*offsets(SIZE), 2, 1 / 16, 2)
    assert len(channels) == 8
    spectrum = abs(np.fft.fft2(channels[6] + 1j * channels[7]))[:, 0]  # second octave, along y
    assert spectrum[[SIZE // 8, SIZE // 4]] / spectrum.max() == pytest.approx([0.5, 0.5], abs=1e-3)


def test_channels_are_centred_right_and_down_of_the_middle():
    channel = square_octaves(*offsets(33, (2, -1), 0.5), 1, 0.1)[0]
    assert np.unravel_index(channel.argmax(), channel.shape) == (16 - 2, 16 + 4)
