"""What differs between operating systems: paths, permissions, libraries and their versions."""

import os
import sys
import tempfile
import tomllib
from importlib.metadata import requires
from pathlib import Path
from types import SimpleNamespace

import netCDF4
import numpy as np
import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from safetensors.torch import save_file

from kgvsf import InputError, KgvsfError, device, doctor, netcdf
from kgvsf.atomic import replacing
from kgvsf.sources.ground.smap import read_smap
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.training.minicubes import is_minicube
from tests.support import landscape

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["short names", "no short names"])
def accented(request, tmp_path, monkeypatch):
    """A folder that netCDF cannot reach by its name: truly so on Windows, imitated elsewhere."""
    folder = tmp_path / "José 数据"
    folder.mkdir()
    if request.param == "no short names":
        monkeypatch.setattr(netcdf, "short_name", lambda path: path)
    if sys.platform == "win32":
        return folder
    real = netCDF4.Dataset

    def as_on_windows(path, *arguments, **options):
        if not str(path).isascii():
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments, **options)

    monkeypatch.setattr(netcdf, "netCDF4", SimpleNamespace(Dataset=as_on_windows))
    monkeypatch.setattr(netcdf, "NEEDS_ASCII", True)
    if request.param == "short names":
        short = tmp_path / "JOS~1"
        short.symlink_to(folder)
        monkeypatch.setattr(
            netcdf, "short_name", lambda path: Path(str(path).replace(str(folder), str(short)))
        )
    return folder


@pytest.mark.parametrize("name", ["cube.nc", "Plön.nc"])
def test_a_cube_is_written_and_read_in_any_folder(accented, name):
    fake = landscape.FakeSeries(landscape.dates("2021-04-01", 2), landscape.grid(8))
    fake.save(accented / name)
    cube = NetcdfCube(accented / name)
    assert np.array_equal(cube.read_bands([0, 1], (slice(0, 8), slice(0, 8))), fake.counts)
    cube.close()
    assert [path.name for path in accented.iterdir()] == [name]
    (plain := accented / "plain").touch()
    assert (accented / name).stat().st_mode == plain.stat().st_mode


def test_the_temporary_folder_may_have_the_users_name_in_it_too(accented, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(accented))
    if sys.platform != "win32":
        monkeypatch.setenv("PUBLIC", str(tmp_path))
    with netcdf.open_netcdf(accented / "minicube.nc", "w") as file:
        file.createVariable("s2_B02", "f4")
    assert is_minicube(accented / "minicube.nc")


def test_smap_is_read_in_any_folder(accented):
    path = accented / "SMAP_L4_SM_gph_20210601T013000_Vv8010_001.h5"
    with netcdf.open_netcdf(path, "w") as file:
        file.createDimension("y", 1624), file.createDimension("x", 3856)
        group = file.createGroup("Geophysical_Data")
        group.createVariable("sm_surface", "f4", ("y", "x"), "zlib")[811, 1928] = 0.25
    assert read_smap(accented, 0.04, 0.03).daily()[1].tolist() == [0.25]


@pytest.mark.parametrize("content", [b"", b"not a cube" * 100])
def test_a_damaged_cube_is_refused_in_any_folder(accented, content):
    (accented / "cube.nc").write_bytes(content)
    with pytest.raises(InputError, match="Cannot open the cube"):
        NetcdfCube(accented / "cube.nc")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no umask")
@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_saved_tensors_get_the_permissions_of_any_new_file(tmp_path, umask, mode):
    former = os.umask(umask)
    try:
        with replacing(tmp_path / "corpus.safetensors") as path:
            save_file({"ones": torch.ones(1)}, path)
    finally:
        os.umask(former)
    assert (tmp_path / "corpus.safetensors").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("code", [126, 1114])
def test_a_missing_visual_cpp_runtime_is_named(code, monkeypatch, run, tmp_path):
    def fail():
        error = OSError('Error loading "c10.dll" or one of its dependencies.')
        error.winerror = code
        raise error

    monkeypatch.setattr(device, "fix_torch_settings", fail)
    cube = landscape.FakeSeries(landscape.dates("2021-04-01", 9), landscape.grid(8)).save(
        tmp_path / "a.nc"
    )
    with pytest.raises(KgvsfError, match=r"Install the latest Microsoft Visual C\+\+"):
        run("future-image", imagery=cube, weather="none", date="2021-05-20", as_of="2021-05-12")
    lines, works = doctor.examine(offline=True, clear_cache=False)
    assert not works and f"WinError {code}" in lines[-1] and "Visual C++" in lines[-1]


def test_the_constraints_pin_everything_that_the_engine_needs():
    def for_this_system(lines):
        parsed = [Requirement(line) for line in lines if not line.startswith("#")]
        return [r for r in parsed if not r.marker or r.marker.evaluate({"extra": ""})]

    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = {pin.name: next(iter(pin.specifier)).version for pin in for_this_system(lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed, seen = for_this_system(project["dependencies"]), set()
    while needed:
        requirement = needed.pop()
        name = canonicalize_name(requirement.name)
        if name.startswith(("cuda-", "nvidia-", "triton")):  # torch's build chooses these
            continue
        assert name in pins and pins[name] in requirement.specifier, "run 'make constraints'"
        if name not in seen:
            seen.add(name)
            needed += for_this_system(requires(name) or [])
