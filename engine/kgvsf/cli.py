"""The `kgvsf` command. Heavy libraries load only once a job needs them."""

import argparse
import ctypes
import gc
import json
import math
import os
import platform
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import kgvsf
from kgvsf.errors import InputError, KgvsfError
from kgvsf.logs import reportable
from kgvsf.progress import Progress
from kgvsf.request import model_path
from kgvsf.tasks.registry import TASKS

_M_ARENA_MAX = -8


class TerminalProgress(Progress):
    """Bars and messages go to standard error, so that standard output holds only results."""

    def __init__(self) -> None:
        super().__init__()
        self._stage = ""
        self._bar: Any = None

    def show(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if stage != self._stage or self._bar is None:
            self._stage, self._bar = stage, tqdm(desc=stage, total=total, leave=False, disable=None)
        self._bar.update(done - self._bar.n)
        if done == total:
            self._bar.close()
            self._bar = None

    def say(self, level: str, message: str) -> None:
        from tqdm import tqdm

        tqdm.write(f"Warning: {message}" if level == "warning" else message, sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    words = _attach_negative_values(sys.argv[1:] if arguments is None else arguments)
    options = vars(_parser().parse_args(words))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so nothing is left behind
    try:
        return int(options.pop("command")(**options) or 0)
    except KeyboardInterrupt:
        print("Cancelled.", file=sys.stderr)
        return 1
    except Exception as caught:
        error = reportable(caught)
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_code


def console() -> None:
    """The installed program. It skips unloading torch, which takes a noticeable part of a job."""
    if platform.libc_ver()[0] == "glibc":  # a heap for each thread would cost a fifth more memory
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kgvsf", description=kgvsf.__doc__)
    parser.add_argument("--version", action="version", version=kgvsf.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Any, summary: str | None = None) -> argparse.ArgumentParser:
        summary = summary or command.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(command=command)
        return subparser

    for task, entry in TASKS.items():
        model = entry.request
        job = add(task, _job, model.__doc__)
        job.set_defaults(task=task)
        for name, field in model.model_fields.items():
            default = f" (default: {field.default})" if isinstance(field.default, str | int) else ""
            flag: dict[str, Any] = {"nargs": "?", "const": True} if field.annotation is bool else {}
            job.add_argument(
                f"--{name.replace('_', '-')}",
                help=f"{field.description}{default}".replace("%", "%%"),
                **flag,
            )

    add("batch", _batch).add_argument("jobs", type=Path, help="a file with one JSON request a line")
    add("serve", _serve)
    doctor = add("doctor", _doctor)
    doctor.add_argument("--offline", action="store_true", help="do not try the services")
    doctor.add_argument(
        "--clear-cache", action="store_true", help="delete downloaded imagery and weather"
    )
    corpus = add("corpus", _corpus)
    origin = corpus.add_mutually_exclusive_group(required=True)
    origin.add_argument(
        "--places", help="gather from the services: global, cropland, or a vector file"
    )
    origin.add_argument("--recipe", type=Path, help="or a TOML list of local sources")
    corpus.add_argument("--count", type=_positive, default=10_000, help="how many places")
    corpus.add_argument("--year", type=_positive, default=2021)
    corpus.add_argument("--imagery", default="auto", help="auto or a STAC API URL")
    corpus.add_argument("--seed", type=int, default=0)
    corpus.add_argument("--data", type=Path, default=Path(), help="where the recipe's paths start")
    corpus.add_argument("--output", type=Path, required=True, help="the corpus folder")
    evaluate = add("evaluate", _evaluate)
    evaluate.add_argument("cubes", type=Path, nargs="+")
    evaluate.add_argument("--model", type=model_path, help="default: the shipped one")
    evaluate.add_argument("--prithvi", type=model_path, help="also score this Prithvi")
    evaluate.add_argument(
        "--cgan", type=Path, metavar="CORPUS", help="also train the CGAN on this and score it"
    )
    evaluate.add_argument("--cgan-steps", type=_positive, default=2000)
    evaluate.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    pretrain = add("pretrain", _pretrain)
    pretrain.add_argument("--corpus", type=Path, required=True, help="a folder from 'kgvsf corpus'")
    pretrain.add_argument("--output", type=Path, required=True, help="the model folder")
    pretrain.add_argument(
        "--network", choices=("kgvsf", "lewm", "odds", "spear", "soil"), default="kgvsf"
    )
    pretrain.add_argument("--preset", choices=("small", "paper"), default="small")
    pretrain.add_argument("--steps", type=_positive, help="default: the preset's")
    pretrain.add_argument("--batch", type=_positive, help="default: the preset's")
    pretrain.add_argument("--learning-rate", type=_rate, help="at its peak; default: the preset's")
    pretrain.add_argument("--seed", type=int, default=0)
    pretrain.add_argument("--leave-out", nargs="+", default=[], metavar="SOURCE")
    pretrain.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto")
    pretrain.add_argument(
        "--objective", choices=("kg-vsf", "mm-vsf", "sm-vsf", "mm-mr", "sm-mr"), default="kg-vsf"
    )
    pretrain.add_argument("--single-phase", action="store_true")
    pretrain.add_argument("--mask-ratio", type=float, choices=(0, 0.5, 0.75), default=0.5)
    pretrain.add_argument("--weather", choices=("normal", "muted", "shuffled"), default="normal")
    pretrain.add_argument(
        "--no-head", dest="head", action="store_false", help="the paper's losses only"
    )
    pretrain.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    return parser


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number above zero")
    return int(text)


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("give a number above zero, such as 0.0005")


def _attach_negative_values(words: list[str]) -> list[str]:
    """argparse would take the value in `--aoi -8.6,39.2,-8.5,39.3` for an option."""
    attached: list[str] = []
    for word in words:
        if attached and attached[-1].startswith("--") and re.match(r"-[\d.]", word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def _job(**request: Any) -> None:
    print(json.dumps(kgvsf.run(request, TerminalProgress())))


def _batch(jobs: Path) -> int:
    """Run many requests in one process; a failed one does not stop the rest."""
    try:
        lines = jobs.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as cause:
        raise InputError(f"Cannot read {jobs}: {cause}. Give a UTF-8 file of requests.") from cause
    failed = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            outcome = {"status": "done", **kgvsf.run(_parse_line(line), TerminalProgress())}
        except Exception as caught:
            error, failed = reportable(caught), True
            print(f"Error in line {number}: {error}", file=sys.stderr)
            outcome = {"status": error.kind, "error": str(error)}
        print(json.dumps({"line": number, **outcome}), flush=True)
    return KgvsfError.exit_code if failed else 0


def _parse_line(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"This is not JSON: {error.msg}. Write one object a line.") from error


def _serve() -> None:
    """Take requests from the QGIS plugin, as JSON lines on standard input."""
    from kgvsf.serve import serve

    serve()


def _doctor(offline: bool, clear_cache: bool) -> int:
    """Test the engine and the services, and print what a bug report needs."""
    from kgvsf.doctor import examine

    lines, works = examine(offline=offline, clear_cache=clear_cache)
    print("\n".join(lines))
    return 0 if works else KgvsfError.exit_code


def _corpus(places: str | None, recipe: Path, data: Path, output: Path, **gathering: Any) -> None:
    """Build a training corpus from the services or from local files; run it again to resume."""
    from kgvsf.training.gather import gather_corpus
    from kgvsf.training.ingest import build_corpus

    if places:
        gather_corpus(places, output=output, progress=TerminalProgress(), **gathering)
    else:
        build_corpus(recipe, output, TerminalProgress(), data=data)


def _evaluate(device: str, **settings: Any) -> None:
    """Score an image model on cubes, beside the baselines."""
    from kgvsf.device import choose_device
    from kgvsf.training.evaluate import evaluate

    progress = TerminalProgress()
    evaluate(**settings, device=choose_device(device, progress), progress=progress)


def _pretrain(corpus: Path, output: Path, device: str, **settings: Any) -> None:
    """Train a network; run it again to resume."""
    from kgvsf.device import choose_device
    from kgvsf.training.pretrain import pretrain

    progress = TerminalProgress()
    pretrain(corpus, output, progress, choose_device(device, progress), **settings)
