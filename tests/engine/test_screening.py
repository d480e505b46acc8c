import numpy as np
import pytest
import torch

from kgvsf.bands import Sky, sky_from_scl
from kgvsf.screening.missed_cloud import screen
from tests.support import landscape
from tests.support.files import pixels

PATCH = landscape.disc((96, 96), 48, 48, 16)
FAR = ~landscape.disc((96, 96), 48, 48, 28)


def screened(film, masked=True):
    sky = sky_from_scl(film.scl) if masked else np.full_like(film.scl, Sky.UNKNOWN)
    days = torch.tensor([day.toordinal() for day in film.days])
    counts = torch.from_numpy(film.counts.astype(np.int16))
    return screen(counts, torch.ones(6, dtype=torch.bool), torch.from_numpy(sky), days).numpy()


def test_a_clean_series_is_left_alone(film):
    assert (screened(film) == Sky.CLEAR).all()


@pytest.mark.parametrize("date", [0, 14, 29])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda v: v * 0 + 6000,
        lambda v: v * 0.9 + np.array([600, 520, 450, 400, 200, 150])[:, None],
        lambda v: v * 0.4,
    ],
    ids=["cloud", "haze", "shadow"],
)
def test_what_the_mask_missed_is_found_and_little_else(film, spoil, date):
    film.counts[date][:, PATCH] = spoil(film.counts[date][:, PATCH])
    sky = screened(film)
    assert (sky[date][PATCH] == Sky.CLOUD).mean() > 0.98
    assert (sky[date][FAR] == Sky.CLEAR).all()
    assert (np.delete(sky, date, 0) == Sky.CLEAR).all()


@pytest.mark.parametrize("first", [14, 29], ids=["earlier", "on the last date"])
@pytest.mark.parametrize(
    "spectrum",
    [
        [1100, 1500, 2000, 2900, 3800, 3100],
        [450, 700, 900, 1900, 2600, 1800],
        [450, 550, 700, 1100, 2000, 2100],
    ],
    ids=["harvest", "felling", "fire"],
)
def test_lasting_change_stays(film, spectrum, first):
    texture = np.random.default_rng(0).normal(1, 0.04, (PATCH.sum(), 1, 1))
    film.counts[first:, :, PATCH] = (texture * spectrum).transpose(1, 2, 0)
    assert (screened(film) == Sky.CLEAR).all()


def test_a_flood_seen_once_stays(film):
    film.counts[14][:, PATCH] = np.array([650, 850, 800, 450, 150, 100])[:, None]
    assert (screened(film)[14][PATCH] == Sky.CLEAR).all()


def test_snow_that_shows_the_ground_stays_but_a_featureless_ice_cloud_goes(film):
    white = np.array([6000, 5900, 5800, 5500, 900, 800])[:, None, None]
    film.counts[8] = white * (0.6 + 0.4 * landscape.scatter(*landscape.centres(film.grid), 40))
    film.counts[20], film.scl[20] = white, 11
    sky = screened(film)
    assert (sky[8] == Sky.SNOW).all()
    assert (sky[20] == Sky.CLOUD).all()


def test_imagery_with_no_mask_and_weeks_of_cloud(film):
    for day in film.days[10:17]:
        film.cloud(str(day), masked=False)
    sky = screened(film, masked=False)
    assert (sky[10:17] == Sky.CLOUD).all()
    assert (np.delete(sky, range(10, 17), 0) == Sky.CLEAR).all()


def test_missed_cloud_is_replaced_on_its_date_and_kept_out_of_others(film, run, tmp_path):
    film.cloud("2021-06-10", PATCH, masked=False)
    film.cloud("2021-06-15")
    cube = film.save(tmp_path / "cube.nc")
    for day in ("2021-06-10", "2021-06-15"):
        result = run("cloud-fill", imagery=cube, weather="none", date=day)
        assert (pixels(result["quality"], "source")[PATCH] == 2).all()
        assert (
            abs(pixels(result["output"]).astype(int) - film.truth[film.index(day)])[:, PATCH].mean()
            < 100
        )
