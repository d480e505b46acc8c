"""Models on the Hugging Face hub, named `owner/name`."""

from pathlib import Path

from kgvsf.errors import InputError


def model_folder(model: Path, *patterns: str) -> Path:
    """`model` itself if it is absolute; a relative one is a repository, whose matching files are fetched."""
    if model.is_absolute():
        return model
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model.as_posix(), allow_patterns=list(patterns)))
    except Exception as error:  # its errors share no root, and differ with its HTTP library
        raise InputError(
            f"{model.as_posix()} is no folder here, and the Hugging Face hub did not deliver it "
            f"({type(error).__name__}). "
            "Check the name and the network, or download it and give its folder."
        ) from error
