"""A fill or forecast from an image months old says so."""

import pytest

from tests.support import landscape
from tests.support.files import pixels


@pytest.fixture
def fake():
    """Clear from 1 to 26 April 2021."""
    return landscape.FakeSeries(landscape.dates("2021-04-01", 6), landscape.grid(32))


@pytest.fixture
def job(run, tmp_path):
    def job(fake, task, **fields):
        return run(task, imagery=fake.save(tmp_path / "cube.nc"), weather="none", **fields)

    return job


def warned(result):
    return any("nearest clear image" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("task", "as_of", "is_warned"),
    [
        ("cloud-fill", "2021-08-04", True),
        ("future-image", "2021-08-01", True),
        ("future-image", "2021-04-27", False),
    ],
)
def test_the_verdict_gives_the_age(job, fake, task, as_of, is_warned):
    result = job(fake, task, date="2021-08-04", as_of=as_of)
    assert result["verdict"].startswith("The nearest clear image is 100 days away.")
    assert warned(result) == is_warned


def test_a_recent_image_needs_no_word(job, fake):
    result = job(fake, "cloud-fill", date="2021-05-20")
    assert "nearest clear image" not in result["verdict"]
    assert not warned(result)


def test_a_series_tells_of_dates_in_its_middle(job):
    days = [*landscape.dates("2021-02-01", 4), *landscape.dates("2021-08-15", 4)]
    fake = landscape.FakeSeries(days, landscape.grid(32))
    result = job(fake, "cloud-fill", start="2021-02-16", end="2021-08-15", step=90)
    assert result["verdict"].startswith(
        "On 1 of 3 dates the nearest clear image is months away: 90 days on 2021-05-17."
    )
    assert warned(result)


def test_a_fresh_image_does_not_hide_the_age_of_what_it_missed(job):
    fake = landscape.FakeSeries(
        [*landscape.dates("2021-04-01", 6), *landscape.dates("2021-08-01", 1)]
    )
    fake.counts[-1, :, :24] = 0
    fake.scl[-1, :24] = 0
    result = job(fake, "cloud-fill", date="2021-08-04")
    share = (pixels(result["quality"], "age_days") == 100).mean()
    assert 0.2 < share < 0.4
    assert f"100 days away for {share:.0%} of the area." in result["verdict"]
    assert warned(result)
