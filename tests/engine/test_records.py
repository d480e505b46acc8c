"""One attribute of a layer, as numbers or dates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgvsf import InputError
from kgvsf.days import iso
from kgvsf.sources.tables import numbers_or_days


def read(*values):
    return numbers_or_days("fields", range(len(values)), values)


@pytest.mark.parametrize(
    ("given", "numbers"),
    [
        ([0.002, 1.5e-05, None, 1.131, 922], [0.002, 1.5e-05, np.nan, 1.131, 922]),
        (["950", "1,250", "7,500"], [950, 1250, 7500]),
        (["950", "1.250", "n/a"], [950, 1250, np.nan]),
        (["1,250", "7,5"], [1.25, 7.5]),
        (["1,250", "0,875"], [1.25, 0.875]),
        (["1,250", "1,431,000"], [1250, 1431000]),
        (["1.250", "2.431,5"], [1250, 2431.5]),
        (["1.250", "2.431"], [1.25, 2.431]),
        (["1 431 000", "12'500", "1\u202f250,5"], [1431000, 12500, 1250.5]),
        (["7.2 t/ha", "8 t/ha", "-9999"], None),
        ([20181000, 20180915], [20181000, 20180915]),
    ],
)
def test_numbers_are_judged_by_their_whole_column(given, numbers):
    values, is_date = read(*given)
    np.testing.assert_equal(values, numbers or [7.2, 8, np.nan])
    assert not is_date


@given(st.lists(st.integers(0, 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_numbers_are_read_rightly_or_refused(cents, marks):
    texts = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    assert read(*texts)[0].tolist() == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["1,250", "7,500"], "feature 0: the value is '1,250', whose mark may set off thousands"),
        (["1.5", "2,5", "1,250"], "feature 2: the value is '1,250'"),
        (["7 t/ha", "7000 kg/ha"], "one unit"),
        (["12", "1,2,3"], "feature 1"),
    ],
)
def test_numbers_in_doubt_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        read(*given)


@pytest.mark.parametrize(
    "given",
    [
        [20180915, 20181002, 0],
        [20180915.0, 20181002.0, None],
        ["20180915", "20181002", ""],
        ["15.09.2018", "02.10.2018", "-"],
        ["15/09/18", "02/10/18", None],
        ["Sep 15, 2018", "2 October 2018", None],
        ["2018-09-15T10:00:00Z", "2018-10-02", None],
    ],
)
def test_dates_are_days(given):
    days, is_date = read(*given)
    assert is_date
    assert [iso(days[0]), iso(days[1])] == ["2018-09-15", "2018-10-02"]
    assert np.isnan(days[2])
