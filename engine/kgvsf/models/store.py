"""Model folders: `NAME.safetensors` holds weights only, and `NAME.json` is its card."""

import hashlib
import json
from dataclasses import asdict, dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from kgvsf.atomic import replacing
from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.models.image_model import ImageModel
from kgvsf.models.kgvsf import KgvsfConfig

MODEL_FORMAT = 1
SHIPPED = Path(__file__).parent.parent / "weights"


@dataclass(frozen=True)
class StoredModel:
    network: ImageModel
    card: dict[str, Any]
    digest: str

    @property
    def last_training_day(self) -> int:
        """Of an adapted model: it has seen this area up to that day."""
        dates = self.card.get("adaptation", {}).get("dates")
        return day_number(date.fromisoformat(max(dates))) if dates else 0


def model_files(network: ImageModel, card: dict[str, Any]) -> dict[str, bytes]:
    weights = save({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
    card = card | {"format": MODEL_FORMAT, "config": asdict(network.config)}
    return {"kgvsf.safetensors": weights, "kgvsf.json": json.dumps(card, indent=1).encode() + b"\n"}


def save_model(folder: Path, network: ImageModel, card: dict[str, Any]) -> None:
    for name, content in model_files(network, card).items():
        with replacing(folder / name) as path:
            path.write_bytes(content)


def load_model(folder: Path | None, device: torch.device) -> StoredModel:
    """The model in `folder`, or the shipped one. It is shared: copy it before training."""
    folder = folder or SHIPPED
    try:
        card, weights = (
            (folder / f"kgvsf.{kind}").read_bytes() for kind in ("json", "safetensors")
        )
        return _build(card, weights, device)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the model in {folder}: {str(error).splitlines()[0]}. "
            "Give a folder written by 'kgvsf pretrain' or 'kgvsf adapt'."
        ) from error


@lru_cache(4)
def _build(card_text: bytes, weights: bytes, device: torch.device) -> StoredModel:
    card = json.loads(card_text)
    if card["format"] > MODEL_FORMAT:
        raise ValueError("a newer release wrote it, so upgrade the engine")
    config = KgvsfConfig(**card["config"] | {"weather": tuple(card["config"]["weather"])})
    network = ImageModel(config)
    network.load_state_dict(load(weights))
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise ValueError("its weights are damaged")
    return StoredModel(
        network.to(device).eval().requires_grad_(False),
        card,
        hashlib.sha256(weights).hexdigest()[:16],
    )
