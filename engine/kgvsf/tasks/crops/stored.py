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
from kgvsf.models.store import model_files, model_from_files
from kgvsf.tasks.crops.classifier import Classifier
from kgvsf.tasks.crops.season import Season

CLASSIFIER_FORMAT = 1


@dataclass(frozen=True)
class StoredClassifier:
    classifier: Classifier
    networks: tuple[ImageModel, SpearNext]
    first: int
    last: int
    bands: list[str]
    latitude: float


def save_classifier(path: Path, classifier: Classifier, season: Season) -> None:
    parts: dict[str, Any] = {"head": classifier.head}
    parts |= {f"space.{name}": space for name, space in classifier.spaces.items()}
    parts |= {f"kernel.{name}": kernel for name, kernel in classifier.kernels.items()}
    tensors = {
        f"{part}/{name}": v for part, held in parts.items() for name, v in vars(held).items()
    }
    tensors["known/points"] = classifier.known
    for name, content in (model_files(season.kgvsf, {}) | model_files(season.spear, {})).items():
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
            "latitude": season.latitude,
        },
    }
    tensors = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    path.write_bytes(save(tensors, {"kgvsf": json.dumps(about)}))  # save_file would make it private


def load_classifier(path: Path, device: torch.device) -> StoredClassifier:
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
