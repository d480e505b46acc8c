"""A classifier as one safetensors file, with the networks that it was trained on."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from kgvsf.errors import InputError
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.spear import SpearNext
from kgvsf.models.statistics.few_labels import AttentionHead, KernelModel, Space
from kgvsf.models.store import model_from_files
from kgvsf.tasks.crops.classifier import Classifier
from kgvsf.tasks.crops.season import Season

CLASSIFIER_FORMAT = 1


@dataclass(frozen=True)
class StoredClassifier:
    """A classifier with its networks, and the days, bands and place that it was trained on."""

    classifier: Classifier
    networks: tuple[ImageModel, SpearNext]
    first: int
    last: int
    bands: list[str]
    latitude: float


def classifier_file(classifier: Classifier, season: Season) -> bytes:
    """The content of a `.classifier` file, for a classifier that was trained on that season."""
    parts: dict[str, Any] = {"head": classifier.head}
    parts |= {f"space.{name}": space for name, space in classifier.spaces.items()}
    parts |= {f"kernel.{name}": kernel for name, kernel in classifier.kernels.items()}
    tensors = {
        f"{part}/{name}": v for part, held in parts.items() for name, v in vars(held).items()
    }
    tensors["known/points"] = classifier.known
    for name, content in season.network_files().items():
        tensors[f"files/{name}"] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
    about = {
        "format": CLASSIFIER_FORMAT,
        "classifier": {
            n: getattr(classifier, n) for n in ("names", "shares", "reach", "usual_unknown")
        },
        "season": {
            "first": season.first,
            "last": season.last,
            "bands": season.cube.bands,
            "latitude": season.features.latitude,
        },
    }
    tensors = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    return save(tensors, {"kgvsf": json.dumps(about)})


def load_classifier(path: Path, device: torch.device) -> StoredClassifier:
    """From a file of this or an earlier format."""
    try:
        parts: dict[str, dict[str, torch.Tensor]] = {}
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["kgvsf"])
            if about["format"] > CLASSIFIER_FORMAT:
                raise ValueError("a newer release wrote it, so upgrade the engine")
            for key in file.keys():  # noqa: SIM118
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = file.get_tensor(key).clone().to(device)
        files = {name: value.cpu().numpy().tobytes() for name, value in parts["files"].items()}
        classifier = Classifier(
            spaces={name: Space(**parts[f"space.{name}"]) for name in ("spectral", "spear")},
            kernels={
                name: KernelModel(**parts[f"kernel.{name}"]) for name in ("spectral", "spear")
            },
            head=AttentionHead(**parts["head"]),
            known=parts["known"]["points"],
            **about["classifier"],
        )
        networks = (
            model_from_files(ImageModel, files, device).network,
            model_from_files(SpearNext, files, device).network,
        )
        return StoredClassifier(classifier, networks, **about["season"])
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the classifier {path}: {error}. Give the .classifier file of an "
            "earlier crop map."
        ) from error
