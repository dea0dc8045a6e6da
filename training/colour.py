"""Colour augmentation for both networks."""

import cv2
import numpy as np


def jitter_colour(image_bgr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary saturation, contrast, exposure and white balance. Hue stays, because it is what marks flame."""
    saturation, contrast, exposure = rng.uniform(0.6, 1.35), rng.uniform(0.75, 1.2), rng.uniform(0.75, 1.25)
    gains = exposure * rng.uniform(0.95, 1.05, (3, 1))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.transform(image_bgr, gains * np.hstack([mix, np.full((3, 1), 110 * (1 - contrast))]))
