"""Which networks a model folder holds, and whether a job can use any of them. It needs no torch."""

from collections.abc import Sequence
from pathlib import Path

from kgvsf.errors import InputError
from kgvsf.models.hub import model_folder
from kgvsf.progress import Progress
from kgvsf.request.base import Request

NETWORKS = ("kgvsf", "lewm", "odds", "spear", "soil")  # those that ship with the engine
MODEL_FILES = ("*.json", "*.safetensors")
PRITHVI_ADVICE = (
    "Set model to ibm-nasa-geospatial/Prithvi-EO-2.0-tiny-TL to fetch it from the Hugging Face "
    "hub, or to a folder with its .pt file. The sizes tiny, 100M and 300M work."
)


def networks_in(folder: Path) -> list[str]:
    """Those with a file there, whether or not it loads."""
    names = {path.stem for pattern in MODEL_FILES for path in folder.glob(pattern)}
    if any(folder.glob("*.pt")):
        names.add("prithvi")
    return [name for name in (*NETWORKS, "prithvi") if name in names]


def check_model(request: Request) -> None:
    """Refuse a `model` of which the job would use nothing. A dry run fetches no repository."""
    model = request.model
    needed = request.networks
    if model and not needed:
        raise InputError(f"{request.task} uses no network. Leave model empty.")
    if model and request.dry_run and not model.is_absolute():
        return
    if needed == ("prithvi",):
        prithvi_file(model)
    elif model:
        require_any(model, needed, request.task)


def require_any(model: Path, needed: Sequence[str], job: str) -> None:
    """Refuse a model that holds none of the networks that are `needed`."""
    folder = model_folder(model, *MODEL_FILES)
    held = networks_in(folder)
    if set(held) & set(needed):
        return
    # Of a repository, the checkpoint has not been fetched.
    is_published = not model.is_absolute() and "prithvi" in model.name.lower()
    if is_published or model.suffix == ".pt":
        held = ["prithvi"]
    remedy = "Give a folder that 'kgvsf pretrain' or 'kgvsf adapt' wrote, or leave model empty."
    if "prithvi" in held and job in ("cloud-fill", "adapt"):
        remedy = "Set method to prithvi to use it, or leave model empty."
    elif "prithvi" in held and job == "evaluate":
        remedy = "Give it as --prithvi to score it."
    contents = f"holds only {' and '.join(held)}" if held else "holds no network"
    if not held and not folder.is_dir():
        contents = "is not a folder"
    raise InputError(
        f"The model {model} {contents}, and {job} needs {' or '.join(needed)}. {remedy}"
    )


def tell_origins(request: Request, progress: Progress) -> None:
    """For a job with several networks, of which `model` may hold only some."""
    if request.model is None:
        return
    held = networks_in(model_folder(request.model, *MODEL_FILES))
    origins = [
        f"{name} from {request.model}" if name in held else f"the shipped {name}"
        for name in request.networks
    ]
    progress.info(f"Using {' and '.join(origins)}.")


def prithvi_file(model: Path | None) -> Path:
    """The card of a Prithvi that `adapt` tuned, or else a published checkpoint."""
    if model is None:
        raise InputError(f"Prithvi's weights do not come with the engine. {PRITHVI_ADVICE}")
    if not model.is_absolute() and "600M" in model.name.upper():  # before gigabytes are fetched
        raise patches_too_small(model)
    folder = model_folder(model, "Prithvi_EO_*.pt", "prithvi.*")
    found = [folder, folder / "prithvi.json", *sorted(folder.glob("*.pt"))]
    if path := next((path for path in found if path.is_file()), None):
        return path
    held = networks_in(folder)
    others = f", only {' and '.join(held)}" if held else ""
    raise InputError(f"The model {model} holds no Prithvi checkpoint{others}. {PRITHVI_ADVICE}")


def patches_too_small(model: Path) -> InputError:
    return InputError(
        f"{model} is a Prithvi with 14-pixel patches (600M), and the engine runs only those with "
        f"16-pixel patches. {PRITHVI_ADVICE}"
    )
