import pytest

from kgvsf import InputError, Progress
from kgvsf.sources.ground.probes import read_probes
from kgvsf.sources.weather.table import read_weather_csv


@pytest.mark.parametrize(
    ("header", "good", "typed"),
    [
        ("date", "2018-05-01", "0218-05-02"),
        ("date", "2018-05-01", "2918-05-02"),
        ("date", "21.05.2018", "22.05.1018"),
        ("year,month,day", "2018,5,1", "9018,5,2"),
        ("year,doy", "2018,121", "0218,122"),
        ("year,doy", "2018,121", "0000,122"),
    ],
)
def test_a_mistyped_year_is_refused_with_its_line(tmp_path, header, good, typed):
    path = tmp_path / "station.csv"
    path.write_text(f"{header},precip_mm,soil_moisture\n{good},1,0.2\n{typed},2,0.3\n")
    with pytest.raises(InputError, match="line 3"):
        read_weather_csv(path, Progress())
    with pytest.raises(InputError, match="line 3"):
        read_probes(path, (3, 51), 1, Progress())
