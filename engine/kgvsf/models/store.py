"""Model folders: `NAME.safetensors` holds weights only, and `NAME.json` is its card."""

import hashlib
import json
from dataclasses import asdict, dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from kgvsf.atomic import replacing
from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.models.holdings import MODEL_FILES, networks_in
from kgvsf.models.hub import model_folder
from kgvsf.models.networks.layers import Network

MODEL_FORMAT = 1
DIGEST_LENGTH = 16
SHIPPED = Path(__file__).parent.parent / "weights"
Kind = TypeVar("Kind", bound=Network)


@dataclass(frozen=True)
class StoredModel(Generic[Kind]):
    """A loaded network, its card, and a digest of its weights for the provenance."""

    network: Kind
    card: dict[str, Any]
    digest: str

    @property
    def last_training_day(self) -> int:
        """Of an adapted model: it has seen this area up to that day."""
        dates = self.card.get("adaptation", {}).get("dates")
        return day_number(date.fromisoformat(max(dates))) if dates else 0


def model_files(network: Network, card: dict[str, Any]) -> dict[str, bytes]:
    """The names and contents of its two files. The card gains the format, config and bands."""
    weights = save({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
    card = card | {"format": MODEL_FORMAT, "config": asdict(network.config)}
    if network.bands:  # beside the config, where a release that does not know the key ignores it
        card["bands"] = network.bands
    text = json.dumps(card, indent=1) + "\n"
    return {f"{network.name}.safetensors": weights, f"{network.name}.json": text.encode()}


def save_model(folder: Path, network: Network, card: dict[str, Any]) -> None:
    """Write its two files into `folder`, each whole or not at all."""
    for name, content in model_files(network, card).items():
        with replacing(folder / name) as path:
            path.write_bytes(content)


def load_model(kind: type[Kind], folder: Path | None, device: torch.device) -> StoredModel[Kind]:
    """From `folder`; the shipped one if that holds only other kinds. Copy it before training it.

    A job first makes sure, with `holdings.check_model`, that the folder holds one that it uses.
    """
    folder = folder and model_folder(folder, *MODEL_FILES)
    held = networks_in(folder) if folder else []
    if folder is None or (held and kind.name not in held):
        folder = SHIPPED
    try:
        names = (f"{kind.name}.{end}" for end in ("json", "safetensors"))
        return model_from_files(
            kind, {name: (folder / name).read_bytes() for name in names}, device
        )
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the model in {folder}: {str(error).splitlines()[0]}. "
            "Give a folder written by 'kgvsf pretrain' or 'kgvsf adapt'."
        ) from error


def model_from_files(
    kind: type[Kind], files: dict[str, bytes], device: torch.device
) -> StoredModel[Kind]:
    """From what `model_files` gave. The network is frozen, and shared between callers."""
    return _build(kind, files[f"{kind.name}.json"], files[f"{kind.name}.safetensors"], device)  # type: ignore[arg-type]


@lru_cache(8)
def _build(
    kind: type[Kind], card_text: bytes, weights: bytes, device: torch.device
) -> StoredModel[Kind]:
    card = json.loads(card_text)
    if card["format"] > MODEL_FORMAT:
        raise ValueError("a newer release wrote it, so upgrade the engine")
    settings = {name: tuple(v) if isinstance(v, list) else v for name, v in card["config"].items()}
    bands = tuple(card.get("bands", kind.bands))
    network = kind.for_bands(kind.config_type(**settings), bands)
    network.load_state_dict(load(weights))
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise ValueError("its weights are damaged")
    network.to(device).eval().requires_grad_(False)
    return StoredModel(network, card, hashlib.sha256(weights).hexdigest()[:DIGEST_LENGTH])
