"""An image model, wired by hand, that darkens the ground after rain and knows nothing else."""

import numpy as np
import torch

from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.kgvsf import PRESETS
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES
from kgvsf.models.store import save_model

MEMORY = 0.7  # the share of the soil's wetness that is left a day later
DARKENING = 0.01  # of reflectance, as a share, for each mm of wetness
_SMALL = 0.01  # signals this small pass a tanh unchanged
_OPEN = 6.0  # a bias that opens a gate, and keeps a GELU on its straight part


def wetness(rain):
    """For each day, the fading sum in mm of the rain above the usual."""
    usual, _ = WEATHER_SCALES["precip_mm"]
    return np.convolve(rain - usual, MEMORY ** np.arange(30))[: len(rain)]


def save_rain_model(folder):
    """All weights are zero but for one path, through the first unit of each layer."""
    config = PRESETS["small"]
    network = ImageModel(config).requires_grad_(False)
    weights = dict(network.named_parameters())
    for values in weights.values():
        values.zero_()

    # The LSTM's gates are input, forget, cell and output. Its first cell holds `wetness`.
    _, spread = WEATHER_SCALES["precip_mm"]
    rain = config.weather.index("precip_mm")
    gates = weights["kgvsf.weather_encoder.lstm.bias_ih_l0"].view(4, -1)
    gates[:, 0] = torch.tensor([_OPEN, np.log(MEMORY / (1 - MEMORY)), 0, _OPEN])
    cell = 2 * config.weather_width
    weights["kgvsf.weather_encoder.lstm.weight_ih_l0"][cell, rain] = _SMALL * spread

    path = ["kgvsf.weather_encoder.project", "kgvsf.forecaster.0", "kgvsf.forecaster.2"]
    path += ["narrow.0", "head.context", "head.trunk.2"]
    for layer in path:
        weights[f"{layer}.weight"][0, 0] = 1
    weights["kgvsf.forecaster.0.bias"][0] = _OPEN
    weights["kgvsf.forecaster.2.bias"][0] = -_OPEN
    weights["head.context.bias"][0] = _OPEN

    gain = -4 * DARKENING / _SMALL  # the head quarters its change
    weights["head.change.weight"][:, 0] = gain
    weights["head.change.bias"][:] = -gain * _OPEN
    save_model(folder, network, {})
    return folder
