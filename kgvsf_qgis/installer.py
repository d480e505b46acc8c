"""Install the engine into an environment of its own, with uv."""

from __future__ import annotations

import ctypes
import hashlib
import io
import math
import platform
import re
import shutil
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path

from .about import FOLDER, tr
from .engine import EngineError

CONSTRAINTS = FOLDER / "constraints.txt"  # the versions that were tested
# A program built for an older macOS is told a false version, but the true kernel.
MACOS_14_KERNEL = 23
# What each CUDA build of PyTorch runs on, newest first: compute capabilities, and the oldest driver.
CUDA_BUILDS = {"cu130": (7.5, math.inf, 580), "cu126": (5, 9, 528)}
FOLDER_NAME_LENGTH = 6  # short, for Windows' limit on paths
NO_RUNTIME = re.compile(r"WinError (126|1114)\b")
WAITING = "waiting.txt"  # marks an install that lacks only the Visual C++ runtime
# For each system: the wheel's folder on PyPI, its platform tag and its SHA-256.
UV_VERSION = "0.13.17"
UV_WHEELS = {
    ("Linux", "x86_64"): (
        "7d/8e/9a205ae3201d5fcb6665900ed9b5ff0b02938787ce88668c40cf5b8800c4",
        "manylinux2014_x86_64.manylinux_2_17_x86_64",
        "e7e1c02b0855c86a7c13c35eaf41392b81d94de407e325d34a3e1ab733edfc32",  # pragma: allowlist secret
    ),
    ("Linux", "aarch64"): (
        "8d/b1/4099ea2b513a93a1ac46487f0fe284adff6f19af8c38601d6487992562a3",
        "manylinux_2_28_aarch64",
        "666691dc25adb3a4de09b66f4e49eedaed38c1eea954f6814f7e3ac953b576c1",  # pragma: allowlist secret
    ),
    ("Darwin", "arm64"): (
        "78/1a/d2e06501c32819db7583a2d7b2f5d536243087e111f39f7628a84bdd040f",
        "macosx_11_0_arm64",
        "f53c76dc63e594d8e897d27f1bc529c708dcc7de6f2491be1e70c16d06989bdb",  # pragma: allowlist secret
    ),
    ("Windows", "AMD64"): (
        "26/a1/b803c73a9ad6e224bb63f13d3bc8a41372e9f071732fd5084505a9eac425",
        "win_amd64",
        "fca08cd01f184648b77bd260809d6d536ec3ebf4d38e143618000630366b1b16",  # pragma: allowlist secret
    ),
}
CARD_QUERY = ["--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]

Run = Callable[[list[str]], str]


class MissingRuntimeError(EngineError):
    """The engine is installed, but Windows lacks the Visual C++ runtime that PyTorch needs."""


def torch_build(cards: str) -> str:
    """From nvidia-smi's answer: a build whose kernels the first card and its driver can run."""
    if not (card := re.match(r"\s*(\d+\.\d+), *(\d+)", cards)):
        return "cpu"
    capability = float(card[1])
    driver = int(card[2])
    for build, (lowest, highest, oldest_driver) in CUDA_BUILDS.items():
        if lowest <= capability <= highest and driver >= oldest_driver:
            return build
    return "cpu"


def program_in(environment: Path, name: str, system: str = platform.system()) -> Path:
    """Where a virtual environment keeps the program of that name."""
    return environment / (f"Scripts/{name}.exe" if system == "Windows" else f"bin/{name}")


def is_under_rosetta() -> bool:
    """Whether this is an Intel build of QGIS on a Mac with Apple silicon."""
    if platform.system() != "Darwin":
        return False
    translated = ctypes.c_int(0)  # it stays so on an Intel Mac, which lacks the setting
    size = ctypes.c_size_t(ctypes.sizeof(translated))
    ctypes.CDLL(None).sysctlbyname(
        b"sysctl.proc_translated",
        ctypes.byref(translated),
        ctypes.byref(size),
        None,
        ctypes.c_size_t(0),
    )
    return translated.value == 1


def downloaded_uv(download: Callable[[str], bytes]) -> bytes:
    """The pinned wheel of uv for this computer, if the engine can run on it."""
    machine = "arm64" if is_under_rosetta() else platform.machine()
    if not (pinned := UV_WHEELS.get((platform.system(), machine))):
        raise EngineError(
            tr("PyTorch has no build for this kind of computer, so the engine cannot run on it.")
        )
    if platform.system() == "Darwin" and int(platform.release().split(".")[0]) < MACOS_14_KERNEL:
        raise EngineError(
            tr("PyTorch needs macOS 14 or newer. Upgrade macOS, then run this again.")
        )
    folder, tag, checksum = pinned
    wheel = download(
        f"https://files.pythonhosted.org/packages/{folder}/uv-{UV_VERSION}-py3-none-{tag}.whl"
    )
    if hashlib.sha256(wheel).hexdigest() != checksum:
        raise EngineError(
            tr("The download of uv was altered on its way. Check your proxy, then try again.")
        )
    return wheel


def wheel_in(folder: Path, package: str) -> Path:
    """The last by name, if the folder has several of that package."""
    if not (found := sorted(folder.glob(f"{package}-*.whl"))):
        raise EngineError(
            tr("{} holds no wheel of {}. Add it with 'pip download'.").format(folder, package)
        )
    return found[-1]


def offline_options(wheels: Path) -> tuple[str, list[str]]:
    """The Python that the folder's wheels were made for, and uv's options to use only them."""
    tag = re.search(r"-cp3(\d+)-", wheel_in(wheels, "torch").name)
    options = ["--offline", "--no-index", "--find-links", str(wheels)]
    return _python(f"3.{tag[1]}") if tag else ">=3.11", options


def online_options(build: str, own_wheels: str) -> tuple[str, list[str]]:
    """PyTorch's index serves torch, unless the user's pip is set to a store of their own."""
    stores = [word for store in own_wheels.split() for word in ("--find-links", store)]
    index = [] if stores or platform.system() == "Darwin" else ["--torch-backend", build]
    python = _python("3.11") if platform.system() == "Darwin" else ">=3.11,<3.15"
    # As an address, because uv would split a path at its spaces.
    return python, [*stores, *index, "--constraints", CONSTRAINTS.as_uri()]


def install(
    home: Path, uv_wheel: bytes, engine_wheel: Path, python: str, options: list[str], run: Run
) -> Path:
    """Into a new folder of `home`, so that a failure leaves the engine in use as it was."""
    recipe = hashlib.sha256(engine_wheel.read_bytes() + repr(options).encode()).hexdigest()
    waiting = _waiting_install(home, recipe)
    folder = waiting or home / uuid.uuid4().hex[:FOLDER_NAME_LENGTH]
    program = program_in(folder / "env", "kgvsf")
    try:
        if not waiting:
            _make_environment(folder, uv_wheel, python, [*options, str(engine_wheel)], run)
        self_test(program, run)
    except MissingRuntimeError:
        (folder / WAITING).write_text(recipe, "utf-8")
        raise
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return program


def self_test(program: Path, run: Run) -> None:
    """Raises an `EngineError` unless the engine can reproject and load its models."""
    try:
        run([str(program), "doctor", "--offline"])
    except EngineError as error:
        if not NO_RUNTIME.search(str(error)):
            raise
        raise MissingRuntimeError(
            tr(
                "Windows cannot load PyTorch. Install the latest Microsoft Visual C++ "
                "Redistributable from {}, then run the setup again. It keeps the libraries that "
                "it has downloaded."
            ).format("https://aka.ms/vs/17/release/vc_redist.x64.exe")
        ) from error


def remove(program: Path, home: Path) -> None:
    """Only what `install` made is ever deleted."""
    folder = program.parent.parent.parent
    if folder.parent == home:
        shutil.rmtree(folder, ignore_errors=True)


def _python(version: str) -> str:
    """What to ask uv for. A Mac may also hold Pythons for Intel, which PyTorch has no build for."""
    return f"cpython-{version}-macos-aarch64-none" if platform.system() == "Darwin" else version


def _waiting_install(home: Path, recipe: str) -> Path | None:
    """The folder in which an earlier setup installed the same; any other that waits is deleted."""
    found = None
    for marker in list(home.glob(f"*/{WAITING}")):
        if marker.read_text("utf-8") == recipe:
            marker.unlink()
            found = marker.parent
        else:
            shutil.rmtree(marker.parent, ignore_errors=True)
    return found


def _make_environment(
    folder: Path, uv_wheel: bytes, python: str, wanted: list[str], run: Run
) -> None:
    uv = [str(_unpack_uv(uv_wheel, folder)), "--no-config", "--no-cache", "--system-certs"]
    venv = [*uv, "venv", "--python", python]
    if "--offline" in wanted:
        venv.append("--offline")
    elif is_under_rosetta():  # a Python built for both processors would start as Intel, like QGIS
        venv.append("--managed-python")
    run([*venv, str(folder / "env")])
    target = ["--python", str(program_in(folder / "env", "python")), "--compile-bytecode"]
    run([*uv, "pip", "install", *target, "--only-binary", ":all:", *wanted])


def _unpack_uv(wheel: bytes, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            name = next(n for n in archive.namelist() if re.search(r"/scripts/uv(\.exe)?$", n))
            content = archive.read(name)
    except (zipfile.BadZipFile, StopIteration) as error:
        raise EngineError(tr("The wheel of uv is damaged. Download it again.")) from error
    folder.mkdir(parents=True)
    (program := folder / Path(name).name).write_bytes(content)
    program.chmod(0o700)
    return program
