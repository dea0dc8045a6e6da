"""Colour augmentation for both networks."""

import cv2
import numpy as np

VEIL_CHANCE, BLUR_CHANCE = 0.12, 0.12


def jitter_colour(image_bgr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary saturation, contrast, exposure and white balance. Hue stays, because it is what marks flame."""
    saturation, contrast, exposure = rng.uniform(0.6, 1.35), rng.uniform(0.75, 1.2), rng.uniform(0.75, 1.25)
    gains = exposure * rng.uniform(0.95, 1.05, (3, 1))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.transform(image_bgr, gains * np.hstack([mix, np.full((3, 1), 110 * (1 - contrast))]))


def degrade(image_bgr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Now and then a veil, as of haze or thin smoke, and the softness of a poor video link."""
    if rng.random() < VEIL_CHANCE:
        share, veil_bgr = rng.uniform(0.1, 0.35), (image_bgr[::8, ::8].mean(axis=(0, 1)) + rng.uniform(110, 210)) / 2
        image_bgr = cv2.transform(image_bgr, np.column_stack([(1 - share) * np.eye(3), share * veil_bgr]))
    if rng.random() < BLUR_CHANCE:
        image_bgr = cv2.GaussianBlur(image_bgr, (5, 5), rng.uniform(0.7, 1.5))
    return image_bgr
