import numpy as np
import pytest
import torch

from kgvsf.data.bands import Sky, sky_from_scl
from kgvsf.screening.missed_cloud import screen
from tests.support import landscape
from tests.support.files import pixels

PATCH = landscape.disc((96, 96), 48, 48, 16)
FAR = ~landscape.disc((96, 96), 48, 48, 28)


def screened(fake, masked=True):
    sky = sky_from_scl(fake.scl) if masked else np.full_like(fake.scl, Sky.UNKNOWN)
    days = torch.tensor([day.toordinal() for day in fake.days])
    counts = torch.from_numpy(fake.counts.astype(np.int16))
    return screen(counts, torch.ones(6, dtype=torch.bool), torch.from_numpy(sky), days).numpy()


def test_a_clean_series_is_left_alone(fake):
    assert (screened(fake) == Sky.CLEAR).all()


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
def test_what_the_mask_missed_is_found_and_little_else(fake, spoil, date):
    fake.counts[date][:, PATCH] = spoil(fake.counts[date][:, PATCH])
    sky = screened(fake)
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
def test_lasting_change_stays(fake, spectrum, first):
    texture = np.random.default_rng(0).normal(1, 0.04, (PATCH.sum(), 1, 1))
    fake.counts[first:, :, PATCH] = (texture * spectrum).transpose(1, 2, 0)
    assert (screened(fake) == Sky.CLEAR).all()


def test_a_flood_seen_once_stays(fake):
    fake.counts[14][:, PATCH] = np.array([650, 850, 800, 450, 150, 100])[:, None]
    assert (screened(fake)[14][PATCH] == Sky.CLEAR).all()


def test_snow_that_shows_the_ground_stays_but_a_featureless_ice_cloud_goes(fake):
    white = np.array([6000, 5900, 5800, 5500, 900, 800])[:, None, None]
    fake.counts[8] = white * (0.6 + 0.4 * landscape.scatter(*landscape.centres(fake.grid), 40))
    fake.counts[20], fake.scl[20] = white, 11
    sky = screened(fake)
    assert (sky[8] == Sky.SNOW).all()
    assert (sky[20] == Sky.CLOUD).all()


def test_imagery_with_no_mask_and_weeks_of_cloud(fake):
    for day in fake.days[10:17]:
        fake.cloud(str(day), masked=False)
    sky = screened(fake, masked=False)
    assert (sky[10:17] == Sky.CLOUD).all()
    assert (np.delete(sky, range(10, 17), 0) == Sky.CLEAR).all()


def test_missed_cloud_is_replaced_on_its_date_and_kept_out_of_others(fake, run, tmp_path):
    fake.cloud("2021-06-10", PATCH, masked=False)
    fake.cloud("2021-06-15")
    cube = fake.save(tmp_path / "cube.nc")
    for day in ("2021-06-10", "2021-06-15"):
        result = run("cloud-fill", imagery=cube, weather="none", date=day)
        assert (pixels(result["quality"], "source")[PATCH] == 2).all()
        assert (
            abs(pixels(result["output"]).astype(int) - fake.truth[fake.index(day)])[:, PATCH].mean()
            < 100
        )


def test_a_white_gap_in_a_summer_cloud_is_not_snow(fake):
    fake.cloud("2021-06-10", ~landscape.disc(fake.shape, 48, 48, 9))
    gap = fake.scl[14] == 4
    texture = np.random.default_rng(0).uniform(0.7, 1.2, gap.sum())
    fake.counts[14][:, gap] = np.array([7000, 6000, 5500, 5000, 1900, 1700])[:, None] * texture
    fake.scl[14][gap] = 11
    assert (screened(fake)[14] == Sky.CLOUD).all()


def test_the_coloured_edge_of_a_masked_cloud_goes(fake):
    fake.cloud("2021-06-10", PATCH)
    edge = landscape.disc(fake.shape, 48, 48, 20) & ~PATCH
    fake.counts[14][:, edge] = np.array([1500, 3000, 4200, 6500, 4800, 4000])[:, None]
    sky = screened(fake)[14]
    assert (sky[edge] == Sky.CLOUD).all()
    assert (sky[~landscape.disc(fake.shape, 48, 48, 34)] == Sky.CLEAR).all()


def test_thin_haze_that_passes_is_not_painted_into_the_fill(fake, run, tmp_path):
    thickness = np.clip((np.indices(fake.shape)[1] - 24) / 30, 0, 3) + 0.5
    veil = np.array([200, 170, 150, 130, 70, 50])[:, None, None] * thickness
    fake.counts[14] = fake.counts[14] + veil
    cube = fake.save(tmp_path / "cube.nc")
    result = run("cloud-fill", imagery=cube, weather="none", date="2021-06-10")
    modelled = pixels(result["quality"], "source") == 2
    assert 0.6 < modelled.mean() < 0.98
    assert (
        abs((pixels(result["output"], "B02") - fake.truth[14, 0].astype(int))[modelled].mean()) < 30
    )
