import numpy as np
import pytest
import torch

from kgvsf.data.bands import Sky, sky_from_scl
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


def test_a_white_gap_in_a_summer_cloud_is_not_snow(film):
    film.cloud("2021-06-10", ~landscape.disc(film.shape, 48, 48, 9))
    gap = film.scl[14] == 4
    texture = np.random.default_rng(0).uniform(0.7, 1.2, gap.sum())
    film.counts[14][:, gap] = np.array([7000, 6000, 5500, 5000, 1900, 1700])[:, None] * texture
    film.scl[14][gap] = 11
    assert (screened(film)[14] == Sky.CLOUD).all()


def test_the_coloured_edge_of_a_masked_cloud_goes(film):
    film.cloud("2021-06-10", PATCH)
    edge = landscape.disc(film.shape, 48, 48, 20) & ~PATCH
    film.counts[14][:, edge] = np.array([1500, 3000, 4200, 6500, 4800, 4000])[:, None]
    sky = screened(film)[14]
    assert (sky[edge] == Sky.CLOUD).all()
    assert (sky[~landscape.disc(film.shape, 48, 48, 34)] == Sky.CLEAR).all()


def test_thin_haze_that_passes_is_not_painted_into_the_fill(film, run, tmp_path):
    thickness = np.clip((np.indices(film.shape)[1] - 24) / 30, 0, 3) + 0.5
    veil = np.array([200, 170, 150, 130, 70, 50])[:, None, None] * thickness
    film.counts[14] = film.counts[14] + veil
    cube = film.save(tmp_path / "cube.nc")
    result = run("cloud-fill", imagery=cube, weather="none", date="2021-06-10")
    modelled = pixels(result["quality"], "source") == 2
    assert 0.6 < modelled.mean() < 0.98
    assert (
        abs((pixels(result["output"], "B02") - film.truth[14, 0].astype(int))[modelled].mean()) < 30
    )
