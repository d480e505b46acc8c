"""Building blocks that several networks share."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import torch.nn.functional as F
from torch import Tensor, nn

INITIAL_SPREAD = 0.02  # of learnt positions and class tokens
MASKED_LOGIT = -1e4  # gets no attention, and still fits half precision
POSITION_BASE = 10_000  # the longest wave of a sinusoidal position code, in steps


class Network(nn.Module):
    """A model that can be stored: its files are called `name`, and its `config` rebuilds it."""

    name: ClassVar[str]
    config_type: ClassVar[type]
    bands: tuple[str, ...] = ()  # those that it takes, in order

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @classmethod
    def for_bands(cls, config: Any, bands: tuple[str, ...]) -> Self:
        """Untrained, for the bands that a card names. Most networks can take only their own."""
        if bands != cls.bands:
            raise ValueError(f"this release cannot give it the bands {' '.join(bands)}")
        return cls(config)


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths with GELU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.GELU()]
    return nn.Sequential(*layers[:-1])


class Attention(nn.Module):
    """Self-attention over (batch, token, width); `causal` lets a token see only earlier ones."""

    def __init__(
        self, width: int, heads: int, *, causal: bool = False, head_width: int = 0
    ) -> None:
        super().__init__()
        self.heads = heads
        self.causal = causal
        inner = heads * head_width if head_width else width
        self.qkv = nn.Linear(width, 3 * inner)
        self.proj = nn.Linear(inner, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Mix the tokens; the shape stays."""
        query, key, value = (
            self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        mixed = F.scaled_dot_product_attention(
            self.place(query), self.place(key), value, is_causal=self.causal
        )
        return self.proj(mixed.transpose(1, 2).flatten(2))

    def place(self, vectors: Tensor) -> Tensor:
        """Subclasses may give queries and keys their position here."""
        return vectors


class Block(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int, heads: int, mlp_width: int, *, causal: bool = False) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.attn = Attention(width, heads, causal=causal)
        self.mlp = mlp(width, mlp_width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Of (batch, token, width); the shape stays."""
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


def transformer(
    depth: int, width: int, heads: int, mlp_width: int, *, causal: bool = False
) -> nn.Sequential:
    """`depth` blocks over (batch, token, width), then a layer norm."""
    blocks = (Block(width, heads, mlp_width, causal=causal) for _ in range(depth))
    return nn.Sequential(*blocks, nn.LayerNorm(width))
