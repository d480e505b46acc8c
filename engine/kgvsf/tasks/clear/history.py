"""How cloudy each past pass was, over the area itself."""

import numpy as np
import torch

from kgvsf.data.bands import Sky
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.mask_sample import MaskSample

SCREENED_BLOCKS = 4
LEAST_COVERAGE = 1e-9  # so that a pass that covers nothing has no cloud


def cloud_history(masks: MaskSample, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    """Each pass's coverage of the area, and the cloudy share of what it covers.

    Masks are enough. Bands are read only if there is no mask, to screen a sample of them.
    """
    time_indices = range(len(masks.cube.days))
    shares = masks.state_shares(time_indices)
    coverage = 1 - shares[:, Sky.NO_DATA]
    judged = coverage - shares[:, Sky.UNKNOWN]
    if not masks.cube.bands or judged.sum() >= shares[:, Sky.UNKNOWN].sum():
        # Beside a mask, `unknown` is how a cube marks what lay outside the swath.
        return judged.round(6), shares[:, Sky.CLOUD] / np.maximum(judged, LEAST_COVERAGE)
    sample = Stack.read_sample(masks, time_indices, masks.blocks[:SCREENED_BLOCKS], device)
    sky = sample.screened().sky
    covered_pixels = (sky != Sky.NO_DATA).sum((1, 2))
    covered = covered_pixels / covered_pixels.max().clamp_min(1)
    cloudy = (sky == Sky.CLOUD).sum((1, 2)) / covered_pixels.clamp_min(1)
    return covered.cpu().numpy(), cloudy.cpu().numpy()
