"""The `kgvsf` command. Heavy libraries load only once a job needs them."""

import argparse
import json
import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

import kgvsf
from kgvsf.errors import InputError, KgvsfError
from kgvsf.logs import reportable
from kgvsf.progress import Progress
from kgvsf.request import REQUESTS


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

    for task, model in REQUESTS.items():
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
    corpus = add("corpus", _corpus)
    corpus.add_argument("--recipe", type=Path, required=True, help="a TOML list of sources")
    corpus.add_argument("--data", type=Path, default=Path(), help="where the recipe's paths start")
    corpus.add_argument("--output", type=Path, required=True, help="the corpus folder")
    pretrain = add("pretrain", _pretrain)
    pretrain.add_argument("--corpus", type=Path, required=True, help="a folder from 'kgvsf corpus'")
    pretrain.add_argument("--output", type=Path, required=True, help="the model folder")
    pretrain.add_argument(
        "--network", choices=("kgvsf", "lewm", "odds", "spear", "soil"), default="kgvsf"
    )
    pretrain.add_argument("--preset", choices=("small", "paper"), default="small")
    pretrain.add_argument("--steps", type=_positive, help="default: the preset's")
    pretrain.add_argument("--batch", type=_positive, help="default: the preset's")
    pretrain.add_argument("--seed", type=int, default=0)
    pretrain.add_argument("--leave-out", nargs="+", default=[], metavar="SOURCE")
    pretrain.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    return parser


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number above zero")
    return int(text)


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


def _corpus(recipe: Path, data: Path, output: Path) -> None:
    """Screen cubes and pixel series into a training corpus."""
    from kgvsf.training.ingest import build_corpus

    build_corpus(recipe, data, output, TerminalProgress())


def _pretrain(corpus: Path, output: Path, device: str, **settings: Any) -> None:
    """Train a network; run it again to resume."""
    from kgvsf.device import choose_device
    from kgvsf.training.pretrain import pretrain

    progress = TerminalProgress()
    pretrain(corpus, output, progress, choose_device(device, progress), **settings)
