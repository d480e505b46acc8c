"""Building blocks that several networks share."""

from itertools import pairwise
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor, nn


class Network(nn.Module):
    """A model that can be stored: its files are called `name`, and its `config` rebuilds it."""

    name: ClassVar[str]
    config_type: ClassVar[type]

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config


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
        self.heads, self.causal, inner = heads, causal, heads * head_width or width
        self.qkv = nn.Linear(width, 3 * inner)
        self.proj = nn.Linear(inner, width)

    def forward(self, tokens: Tensor) -> Tensor:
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
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads, causal=causal)
        self.mlp = mlp(width, mlp_width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


def transformer(
    depth: int, width: int, heads: int, mlp_width: int, *, causal: bool = False
) -> nn.Sequential:
    blocks = (Block(width, heads, mlp_width, causal=causal) for _ in range(depth))
    return nn.Sequential(*blocks, nn.LayerNorm(width))
