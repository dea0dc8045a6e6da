"""The noise that rendered smoke, flame and land are made from."""

import numpy as np


def fractal_noise(rng: np.random.Generator, side_px: int, feature_px: float, roughness: float = 1.0) -> np.ndarray:
    """A tiling square with mean 0 and deviation 1."""
    frequency = np.hypot(np.fft.fftfreq(side_px)[:, None], np.fft.rfftfreq(side_px)[None])
    spectrum = np.fft.rfft2(rng.standard_normal((side_px, side_px))) / (1 + (frequency * feature_px) ** 2) ** roughness
    noise = np.fft.irfft2(spectrum)
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)
