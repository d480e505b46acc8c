"""The commands that build a corpus, train a network and score one.

An option that is not given is not passed on, so that each default stands once, in `training`.
"""

import argparse
import inspect
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from kgvsf.cli.terminal import TerminalProgress
from kgvsf.request.fields import DEVICE_HELP, Device, model_path


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    """Of `kgvsf corpus`."""
    parser.argument_default = argparse.SUPPRESS
    origin = parser.add_mutually_exclusive_group(required=True)
    add = parser.add_argument
    origin.add_argument(
        "--places", help="gather from the services: global, cropland, or a vector file"
    )
    origin.add_argument("--recipe", type=Path, help="or a TOML list of local sources")
    add("--output", type=Path, required=True, help="the corpus folder")
    add("--count", type=_positive, help="how many places to gather")
    add("--year", type=_positive, help="which year to gather")
    add("--imagery", help="auto or a STAC API URL")
    add("--seed", type=int, help="for drawing the places")
    add("--data", type=Path, help="where the recipe's paths start")


def add_evaluate_options(parser: argparse.ArgumentParser) -> None:
    """Of `kgvsf evaluate`."""
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    add("cubes", type=Path, nargs="+", help="cubes (.nc) that the model was not trained on")
    add("--model", type=model_path, help="default: the shipped one")
    add("--prithvi", type=model_path, help="also score this Prithvi")
    add("--cgan", type=Path, metavar="CORPUS", help="also train the CGAN on this and score it")
    add("--cgan-steps", type=_positive, help="how long to train the CGAN")
    _add_device(parser)


def add_pretrain_options(parser: argparse.ArgumentParser) -> None:
    """Of `kgvsf pretrain`."""
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    add("--corpus", type=Path, required=True, help="a folder from 'kgvsf corpus'")
    add("--output", type=Path, required=True, help="the model folder")
    add("--network", choices=("kgvsf", "lewm", "odds", "spear", "soil"), help="which to train")
    add("--preset", choices=("small", "paper"), help="the network's size and training budget")
    add("--steps", type=_positive, help="default: the preset's")
    add("--batch", type=_positive, help="default: the preset's")
    add("--learning-rate", type=_rate, help="at its peak; default: the preset's")
    add("--seed", type=int, help="for the first weights and the batches")
    add("--leave-out", nargs="+", metavar="SOURCE", help="sources of the corpus to leave out")
    add("--precision", choices=("auto", "float32", "bfloat16"))
    _add_device(parser)

    add = parser.add_argument_group("variants of KG-VSF, for comparison").add_argument
    add("--objective", choices=("kg-vsf", "mm-vsf", "sm-vsf", "mm-mr", "sm-mr"))
    add("--single-phase", action="store_true")
    add("--mask-ratio", type=float, choices=(0, 0.5, 0.75))
    add("--weather", choices=("normal", "muted", "shuffled"))
    add("--no-head", dest="head", action="store_false", help="the paper's losses only")


def run_corpus(output: Path, **options: Any) -> None:
    """Build a training corpus from the services or from local files; run it again to resume."""
    from kgvsf.training.gather import gather_corpus
    from kgvsf.training.ingest import build_corpus

    progress = TerminalProgress()
    build = gather_corpus if "places" in options else build_corpus
    taken = inspect.signature(build).parameters
    for name in options.keys() - taken.keys():
        progress.warn(f"--{name} has no effect: it does not apply to this kind of corpus.")
        del options[name]
    build(output=output, progress=progress, **options)


def run_evaluate(device: str, **settings: Any) -> None:
    """Score an image model on cubes, beside the baselines."""
    from kgvsf.device import choose_device
    from kgvsf.training.evaluate import evaluate

    progress = TerminalProgress()
    evaluate(**settings, device=choose_device(device, progress), progress=progress)


def run_pretrain(corpus: Path, output: Path, device: str, **settings: Any) -> None:
    """Train a network; run it again to resume."""
    from kgvsf.device import choose_device
    from kgvsf.training.pretrain import pretrain

    progress = TerminalProgress()
    pretrain(corpus, output, progress, choose_device(device, progress), **settings)


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=get_args(Device), default="auto", help=DEVICE_HELP)


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number above zero")
    return int(text)


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("give a number above zero, such as 0.0005")
