"""The Prithvi paper's baseline: a conditional GAN that fills three stacked dates."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from kgvsf.data.bands import BANDS

FRAMES = 3
WIDTH = 32
CRITICS = 2  # each sees the image at a coarser scale
LEAK = 0.2
MSE_WEIGHT = 5
UNIT = 2000  # counts


def _stage(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(LEAK))


class Cgan(nn.Module):
    """Images are (batch, frame, band, y, x) counts, and `hidden` is (batch, frame, y, x)."""

    def __init__(self) -> None:
        super().__init__()
        image = FRAMES * len(BANDS)
        condition = FRAMES * (len(BANDS) + 1)
        widths = [WIDTH, 2 * WIDTH, 2 * WIDTH]
        self.down = nn.ModuleList(
            [_stage(condition, WIDTH), *(_stage(a, b, 2) for a, b in pairwise(widths))]
        )
        self.up = nn.ModuleList(_stage(a + b, b) for a, b in pairwise(widths[::-1]))
        self.out = nn.Conv2d(WIDTH + condition, image, 1)
        self.critics = nn.ModuleList(
            nn.Sequential(
                _stage(image + condition, WIDTH, 2),
                _stage(WIDTH, 2 * WIDTH, 2),
                nn.Conv2d(2 * WIDTH, 1, 3, 1, 1),
            )
            for _ in range(CRITICS)
        )

    def forward(self, counts: Tensor, hidden: Tensor) -> Tensor:
        """Only hidden pixels are replaced."""
        skips = [_condition(counts, hidden)]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        state = skips.pop()
        for stage in self.up:
            skip = skips.pop()
            state = stage(torch.cat([F.interpolate(state, skip.shape[-2:]), skip], 1))
        drawn = self.out(torch.cat([state, skips[0]], 1)).view_as(counts) * UNIT
        return torch.where(hidden[:, :, None], drawn, counts)

    def losses(self, counts: Tensor, hidden: Tensor, scored: Tensor) -> dict[str, Tensor]:
        """Hinge losses of both sides at two scales, on patches that touch a gap; and 5 x MSE on `scored`."""
        fake = torch.where(scored[:, :, None], self(counts, hidden), counts)
        condition = _condition(counts, hidden)
        gap = scored.any(1, keepdim=True).float()
        critic_loss = fooling = fake.new_zeros(())
        for scale, critic in enumerate(self.critics, 1):
            real_pair, fake_pair = (
                F.avg_pool2d(torch.cat([image.flatten(1, 2) / UNIT, condition], 1), scale)
                for image in (counts, fake)
            )
            verdict = critic(real_pair)
            weight = F.adaptive_max_pool2d(gap, verdict.shape[-2:])
            weight = weight / weight.sum().clamp_min(1) / len(self.critics)
            hinge = F.relu(1 - verdict) + F.relu(1 + critic(fake_pair.detach()))
            critic_loss = critic_loss + (weight * hinge).sum()
            frozen = {name: value.detach() for name, value in critic.named_parameters()}
            fooling = fooling - (weight * functional_call(critic, frozen, fake_pair)).sum()
        error = (((fake - counts) / UNIT) ** 2).sum() / (len(BANDS) * scored.sum()).clamp_min(1)
        return {"critic": critic_loss, "fooling": fooling, "mse": MSE_WEIGHT * error}


def _condition(counts: Tensor, hidden: Tensor) -> Tensor:
    return torch.cat([(counts * ~hidden[:, :, None]).flatten(1, 2) / UNIT, hidden], 1)
