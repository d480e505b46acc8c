"""IBM and NASA's Prithvi masked autoencoder in plain torch, under its checkpoints' own names."""

import math
from collections import OrderedDict
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.data.bands import BANDS
from kgvsf.models.networks.layers import POSITION_BASE, Block, Network

SIDE = 224  # pixels across a sample
PATCH = 16
PIXEL_METRES = 30
ACROSS = SIDE // PATCH
# Mean and deviation of `BANDS`, in reflectance x 10000, for versions 1 and 2.
STATISTICS = {
    1: ((775, 1081, 1229, 2497, 2204, 1611), (1282, 1270, 1399, 1368, 1292, 1155)),
    2: ((1087, 1342, 1433, 2734, 1958, 1363), (2248, 2179, 2178, 1850, 1242, 1049)),
}
HEADS = {192: 3, 768: 12, 1024: 16, 512: 16}  # by width
CODE_SHARES = (6, 6, 4)  # how a position code's width is shared by column, row and frame
INITIAL_SCALE = 0.1  # of the codes of date and place
ROUNDING = 0.49  # a half rounds down: 20 m pixels stay as they are


@dataclass(frozen=True)
class PrithviConfig:
    """The sizes of the network, as a checkpoint implies them and a card stores them."""

    width: int
    depth: int
    decoder_width: int
    decoder_depth: int
    version: int
    coordinates: bool  # whether it takes dates and the place


def _waves(values: Tensor, width: int) -> Tensor:
    rates = POSITION_BASE ** -(torch.arange(width // 2, device=values.device) / (width // 2))
    phases = values[..., None] * rates
    return torch.cat([phases.sin(), phases.cos()], -1)


def _blocks(depth: int, width: int) -> nn.Sequential:
    blocks = [Block(width, HEADS.get(width, 1), 4 * width) for _ in range(depth)]
    for block in blocks:
        block.mlp = nn.Sequential(OrderedDict(zip(("fc1", "act", "fc2"), block.mlp, strict=True)))
    return nn.Sequential(*blocks)


def _scale(present: bool) -> nn.ParameterDict:
    return nn.ParameterDict(
        {"scale": nn.Parameter(torch.full((1,), INITIAL_SCALE))} if present else {}
    )


def _placement(
    width: int,
    times: Tensor,
    place: Tensor,
    time_scale: nn.ParameterDict,
    place_scale: nn.ParameterDict,
) -> Tensor:
    """(patch, width) codes of column, row and frame; and, if the model takes them, of date and place."""
    steps = (torch.arange(count, device=times.device) for count in (len(times), ACROSS, ACROSS))
    frame, row, column = torch.meshgrid(*steps, indexing="ij")
    unit = width // sum(CODE_SHARES)
    axes = zip((column, row, frame), CODE_SHARES, strict=True)
    code = torch.cat([_waves(axis, unit * share) for axis, share in axes], -1)
    if "scale" in time_scale:
        code = code + time_scale["scale"] * _waves(times, width // 2).flatten(1)[:, None, None]
        code = code + place_scale["scale"] * _waves(place, width // 2).flatten()
    return code.flatten(0, 2)


class _Encoder(nn.Module):
    def __init__(self, config: PrithviConfig) -> None:
        super().__init__()
        size = (1, PATCH, PATCH)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv3d(len(BANDS), config.width, size, size)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, config.width))
        self.temporal_embed_enc = _scale(config.coordinates)
        self.location_embed_enc = _scale(config.coordinates)
        self.blocks = _blocks(config.depth, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, frames: Tensor, hidden: Tensor, times: Tensor, place: Tensor) -> Tensor:
        tokens = self.patch_embed["proj"](frames.transpose(0, 1)).flatten(1).T
        tokens = tokens + _placement(
            tokens.shape[1], times, place, self.temporal_embed_enc, self.location_embed_enc
        )
        return self.norm(self.blocks(torch.cat([self.cls_token, tokens[None, ~hidden]], 1)))


class _Decoder(nn.Module):
    def __init__(self, config: PrithviConfig) -> None:
        super().__init__()
        width = config.decoder_width
        self.decoder_embed = nn.Linear(config.width, width)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, width))
        self.temporal_embed_dec = _scale(config.coordinates)
        self.location_embed_dec = _scale(config.coordinates)
        self.decoder_blocks = _blocks(config.decoder_depth, width)
        self.decoder_norm = nn.LayerNorm(width)
        self.decoder_pred = nn.Linear(width, PATCH * PATCH * len(BANDS))

    def forward(self, encoded: Tensor, hidden: Tensor, times: Tensor, place: Tensor) -> Tensor:
        known = self.decoder_embed(encoded)[0].float()
        tokens = self.mask_token[0].repeat(len(hidden), 1).index_put((~hidden,), known[1:])
        tokens = tokens + _placement(
            tokens.shape[1], times, place, self.temporal_embed_dec, self.location_embed_dec
        )
        decoded = self.decoder_blocks(torch.cat([known[:1], tokens])[None])
        return self.decoder_pred(self.decoder_norm(decoded))[0, 1:]


class Prithvi(Network):
    """The encoder and decoder of a published checkpoint, or of one that was tuned from it."""

    name = "prithvi"
    config_type = PrithviConfig
    bands = BANDS
    config: PrithviConfig

    def __init__(self, config: PrithviConfig) -> None:
        super().__init__(config)
        self.encoder = _Encoder(config)
        self.decoder = _Decoder(config)

    def forward(self, frames: Tensor, hidden: Tensor, times: Tensor, place: Tensor) -> Tensor:
        """Rebuild one sample of normalised (frame, band, 224, 224) images from its visible patches.

        `hidden` is (frame, 14, 14); `times` (frame, 2) years and days; `place` latitude, longitude.
        One at a time, because samples differ in how many patches they show.
        """
        hidden = hidden.flatten()
        patches = self.decoder(self.encoder(frames, hidden, times, place), hidden, times, place)
        patches = patches.view(-1, ACROSS, ACROSS, PATCH, PATCH, len(BANDS))
        return patches.permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)

    def fill(
        self, counts: Tensor, cloudy: Tensor, times: Tensor, place: Tensor, factor: int
    ) -> Tensor:
        """Rebuild (frame, band, y, x) counts of 30/`factor` m, hiding patches that touch cloud."""
        height, width = cloudy.shape[-2:]
        mean, deviation = counts.new_tensor(STATISTICS[self.config.version])[:, :, None, None]
        side = SIDE * factor
        rows = []
        for top in range(0, height, side):
            pieces = []
            for left in range(0, width, side):
                down = _mirrored(top, min(side, height - top), side, counts.device)[:, None]
                across = _mirrored(left, min(side, width - left), side, counts.device)
                frames = F.avg_pool2d(counts[..., down, across], factor)
                hidden = F.max_pool2d(cloudy[..., down, across].float(), PATCH * factor) > 0
                normalised = self((frames - mean) / deviation, hidden, times, place)
                rebuilt = normalised.float() * deviation + mean
                pieces.append(F.interpolate(rebuilt, scale_factor=factor, mode="bilinear"))
            rows.append(torch.cat(pieces, -1))
        return torch.cat(rows, -2)[..., :height, :width]


def _mirrored(start: int, size: int, side: int, device: torch.device) -> Tensor:
    index = torch.arange(side, device=device) % (2 * size)
    return start + torch.minimum(index, 2 * size - 1 - index)


def patch_side(state: dict[str, Tensor]) -> int:
    """In pixels, of a checkpoint."""
    (name,) = (name for name in state if name.endswith("patch_embed.proj.weight"))
    return state[name].shape[-1]


def from_checkpoint(state: dict[str, Tensor], version: int) -> Prithvi:
    """The sizes come from the tensors. Position codes are fixed, so the stored ones are not needed."""
    named = {}
    for key, value in state.items():
        part = "decoder." if key.startswith(("decoder_", "mask_token")) else "encoder."
        if "pos_embed" not in key:
            named[key if key.startswith(("encoder.", "decoder.")) else part + key] = value

    def depth(prefix: str) -> int:
        return len({key.split(".")[2] for key in named if key.startswith(prefix)})

    decoder_width, width = named["decoder.decoder_embed.weight"].shape
    config = PrithviConfig(
        width=width,
        depth=depth("encoder.blocks."),
        decoder_width=decoder_width,
        decoder_depth=depth("decoder.decoder_blocks."),
        version=version,
        coordinates="encoder.temporal_embed_enc.scale" in named,
    )
    model = Prithvi(config)
    model.load_state_dict(named)
    return model.eval().requires_grad_(False)


def pixel_factor(pixel_metres: float) -> int:
    """How many pixels of that size, across, make one of Prithvi's."""
    return max(1, math.floor(PIXEL_METRES / pixel_metres + ROUNDING))
