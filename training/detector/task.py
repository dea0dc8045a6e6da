"""What the training loop needs to train TCA-YOLO."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edge.inference.preprocess import SIZE_STEP_PX
from edge.inference.vision import Infer, detect
from training.detector.dataset import read_negatives, read_split
from training.detector.loss import detection_loss
from training.detector.mosaic import compose
from training.detector.scoring import SCORING_MIN_SCORE, coco_scores
from training.networks.tca_yolo import TcaYolo
from training.picture_cache import PictureCache

# Small canvases teach the most per second, but a network must end at the scale that it will run at.
CANVAS_SHARE_BY_PROGRESS = ((0.0, 0.3, 0.8), (0.55, 0.6, 1.0))
MOSAIC_CHANCE_BY_PROGRESS = ((0.0, 0.7, 0.9), (0.6, 0.6, 0.2))
CANVAS_ASPECTS = (0.6, 0.75, 0.75, 0.9)
# Draws from the fire-free folders, all together, for each draw from the data set.
NEGATIVES_PER_SAMPLE = 0.12
LEARNING_RATE = 2e-3
PRETRAINED_LR_SHARE = 0.3
WEIGHT_DECAY = 0.05


class DetectorTask:
    metric = "mAP50"

    def __init__(self, data_yaml: Path, long_side_px: int, batch_size: int, negatives: Sequence[Path] = ()):
        self.train, self.val = read_split(data_yaml, "train"), read_split(data_yaml, "val")
        self.long_side_px, self.batch_size = long_side_px, batch_size
        boxed_weight = sum(sample.weight for sample in self.train)
        for folder in negatives:
            self.train += read_negatives(folder, NEGATIVES_PER_SAMPLE * boxed_weight / len(negatives))
        weights = np.array([sample.weight for sample in self.train])
        self.chances = weights / weights.sum()
        self.cache = PictureCache()

    def batch(self, rng: np.random.Generator, progress: float) -> tuple[np.ndarray, ...]:
        width = self.long_side_px * np.interp(progress, *CANVAS_SHARE_BY_PROGRESS)
        canvas_hw = _whole_cells(width * rng.choice(CANVAS_ASPECTS)), _whole_cells(width)
        images, truth = [], []
        for picture in range(self.batch_size):
            count = 4 if rng.random() < np.interp(progress, *MOSAIC_CHANCE_BY_PROGRESS) else 1
            samples = [self.train[index] for index in rng.choice(len(self.train), count, p=self.chances)]
            canvas, rows = compose(samples, self.cache, canvas_hw, rng)
            images.append(canvas)
            truth.append(np.insert(rows, 0, picture, axis=1))
        return np.stack(images), np.concatenate(truth)

    def loss(self, output: Tensor, *batch: Tensor) -> Tensor:
        return detection_loss(output, *batch)

    def score(self, infer: Infer) -> float:
        pictures = (self.cache[sample.path] for sample in self.val)
        results = ((picture, detect(infer, picture, self.long_side_px, SCORING_MIN_SCORE)) for picture in pictures)
        return coco_scores(self.val, results)["mAP50"]


def _whole_cells(side_px: float) -> int:
    return max(2, round(side_px / SIZE_STEP_PX)) * SIZE_STEP_PX


def detector_optimizer(network: TcaYolo, *, pretrained: bool) -> torch.optim.Optimizer:
    """AdamW, with a slower rate for a pretrained backbone."""
    if pretrained:
        # The gradients of the first stage and of the depthwise filters would be over half of a step's time on a CPU.
        network.stages[0].requires_grad_(False).eval()
        for module in network.stages.modules():
            if isinstance(module, torch.nn.Conv2d) and module.groups > 1:
                module.requires_grad_(False)
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        lr = LEARNING_RATE * (PRETRAINED_LR_SHARE if pretrained and name.startswith("stages.") else 1)
        groups.setdefault((lr, WEIGHT_DECAY if parameter.ndim > 1 else 0.0), []).append(parameter)
    options = [{"params": members, "lr": lr, "weight_decay": decay} for (lr, decay), members in groups.items()]
    return torch.optim.AdamW(options, betas=(0.9, 0.99), fused=True)
