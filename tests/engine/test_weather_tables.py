from datetime import date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kgvsf import InputError, Progress
from kgvsf.days import day_number
from kgvsf.sources.weather.table import read_weather_csv
from tests.support.tables import Log, workbook

FIRST = day_number(date(2021, 2, 1))


def read(tmp_path, text, progress=None):
    (tmp_path / "weather.csv").write_bytes(text.encode())
    return read_weather_csv(tmp_path / "weather.csv", progress or Progress())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    separator=st.sampled_from([",", ";", "\t"]),
    spelling=st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%d %b %Y", "%Y-%m-%d 00:00"]
    ),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    top=st.sampled_from(["", "\ufeff", "Météo, été 2021\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    order=st.sampled_from([1, -1]),
)
def test_a_table_reads_the_same_however_it_is_saved(
    tmp_path, separator, spelling, case, top, ending, order
):
    mark = "." if separator == "," else ","
    rows = [[f"{date(2021, 3, day):{spelling}}", f"-{day}{mark}5", "é"] for day in range(10, 15)][
        ::order
    ]
    lines = [separator.join(row) for row in [[case("date"), case("tmin_c"), "note"], *rows]]
    weather = read(tmp_path, top + ending.join(lines))
    assert weather.start == day_number(date(2021, 3, 10))
    assert weather.columns["tmin_c"].tolist() == [-10.5, -11.5, -12.5, -13.5, -14.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "date,tmin_c\n01/02/2021,3\n01/03/2021,4",
            "line 2: in '01/02/2021' either the day or the month",
        ),
        ("date,tmin_c\n2021-02-30,3", "line 2: '2021-02-30' is not a date"),
        ("date,tmin_c\n2021-02,3", "is not a date"),
        ("date,tmin_c\n2021-02-01,warm", "line 2: tmin_c is 'warm'"),
        ("date,tmin_c\n2021-02-01,3,5", "more cells"),
        ("date,tmin_c\n2021-02-01,3\n2021-02-01,4", "lines 2 and 3"),
        ("date,tmin_c\n2021-02-01,280\n2021-02-02,281", "degrees Celsius"),
        ("date,humidity\n2021-02-01,3", "no known column"),
        ("when,tmin_c\n2021-02-01,3", "no header"),
    ],
)
def test_a_table_in_doubt_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_gaps_and_lone_outliers_are_named_and_stay_missing(tmp_path):
    text = (
        "date,tmax_c,precip_mm\n2021-03-01,9,1\n2021-03-02,55,\n2021-03-03,8,-999\n2021-03-05,9,0"
    )
    weather = read(tmp_path, text, progress := Progress())
    assert np.isnan(weather.columns["precip_mm"]).tolist() == [False, True, True, True, False]
    assert np.isnan(weather.columns["tmax_c"][1])
    assert progress.warnings == [
        "weather.csv has no row for 2021-03-04.",
        "weather.csv has no precip_mm for 2021-03-02, 2021-03-03.",
        "weather.csv: ignored an implausible tmax_c on 2021-03-02.",
    ]


OPEN_METEO_DOWNLOAD = """latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation
50.8,3.0,20.0,0,GMT,GMT

time,temperature_2m (°F)
2021-02-01T00:00,40

time,temperature_2m_max (°F),precipitation_sum (inch),wind_speed_10m_mean (km/h)
2021-02-01,50,0.5,18
"""
POWER_DOWNLOAD = (
    "-BEGIN HEADER-\r\nDates (month/day/year): 02/01/2021\r\n-END "
    "HEADER-\r\n{}T2M_MAX,PRECTOTCORR,WS10M\r\n{}10,12.7,5\r\n"
)


@pytest.mark.parametrize(
    "text",
    [
        OPEN_METEO_DOWNLOAD,
        POWER_DOWNLOAD.format("YEAR,DOY,", "2021,32,"),
        POWER_DOWNLOAD.format("YEAR,MO,DY,", "2021,2,1,"),
    ],
)
def test_the_services_own_downloads_are_read_as_they_come(tmp_path, text):
    weather = read(tmp_path, text)
    assert weather.start == day_number(date(2021, 2, 1))
    assert weather.table(["tmax_c", "precip_mm", "wind_speed_ms"], weather.start, 1)[
        0
    ] == pytest.approx([10, 12.7, 5])


def first_day(weather):
    assert weather.start == FIRST
    return {name: float(values[0]) for name, values in weather.columns.items()}


@pytest.mark.parametrize(
    ("title", "cell", "variable", "value"),
    [
        ("tmin", "5", "tmin_c", 5),
        ("Min Temp (°F)", "41", "tmin_c", 5),
        ("tmin_c (F)", "41", "tmin_c", 5),
        ("Temperature (min) [K]", "278.15", "tmin_c", 5),
        ("mintempC", "5", "tmin_c", 5),
        ("AirTC_Max", "5", "tmax_c", 5),
        ("Maximum temperature (Degree C)", "5", "tmax_c", 5),
        ("tmax_f", "41", "tmax_c", 5),
        ("High", "41 °F", "tmax_c", 5),
        ("Température moyenne", "5", "tmean_c", 5),
        ("TAVG (0.1 °C)", "50", "tmean_c", 5),
        ("precipitation (inches)", "0.5", "precip_mm", 12.7),
        ("Rain_in_Tot", "0.5", "precip_mm", 12.7),
        ("rain in mm", "2", "precip_mm", 2),
        ("rain_sum (mm)", "2", "precip_mm", 2),
        ("Rainfall amount (millimetres)", "2", "precip_mm", 2),
        ("PRCP (in/day)", "T", "precip_mm", 0),
        ("pr (kg m-2 s-1)", "1e-4", "precip_mm", 8.64),
        ("total_precipitation_sum", "0.002", "precip_mm", 2),
        ("Wind Speed (mph)", "10", "wind_speed_ms", 4.4704),
        ("wind_speed_ms (km/h)", "18", "wind_speed_ms", 5),
        ("WS_ms_Avg", "3", "wind_speed_ms", 3),
        ("Pressure (kPa)", "101.3", "pressure_hpa", 1013),
        ("pressure_hpa", "999.9", "pressure_hpa", 999.9),
        ("pressure_hpa", '"1,018"', "pressure_hpa", 1018),
        ("Barometer", "29.92", "pressure_hpa", 1013.21),
        ("cloudcover", "40", "cloud_cover", 0.4),
        ("cloud cover (oktas)", "4", "cloud_cover", 0.5),
        ("Solar Radiation (W/m²)", "200", "solar_mj_m2", 17.28),
        ("solar (kWh/m2)", "5", "solar_mj_m2", 18),
        ("Sol Rad (Ly/day)", "500", "solar_mj_m2", 20.92),
        ("SlrMJ_Tot", "20", "solar_mj_m2", 20),
    ],
)
def test_a_column_is_known_by_its_usual_names_and_units(tmp_path, title, cell, variable, value):
    weather = read(tmp_path, f"Timestamp,{title}\n2021-02-01,{cell}")
    assert first_day(weather) == {variable: pytest.approx(value, rel=1e-4)}


EXPORTS = {
    "units row": "date,tmax,rain\n,°F,inch\n2021-02-01,50,0.5",
    "commented units": "date,tmax,rain\n#units,degF,in\n# by hand\n2021-02-01,50,0.5",
    "two header rows": "Date,Temp,Temp,Rain\nYYYY-MM-DD,Max,Min,mm\n2021-02-01,10,2,12.7",
    "header block": "# tmax: degrees F\n# rain = rainfall in inches\ndate,tmax,rain\n2021-02-01,50,.5",
    "POWER": "-BEGIN HEADER-\nT2M_MAX  Temperature at 2 Meters Maximum (K)\n-END HEADER-\n"
    "YEAR,DOY,T2M_MAX,PRECTOTCORR\n2021,32,283.15,12.7",
    "Campbell": '"TOA5","Farm","CR1000"\n"TIMESTAMP","RECORD","AirT_Max","Rain_Tot"\n'
    '"TS","RN","Deg F","inch"\n"","","Max","Tot"\n"2021-02-01 00:00:00",0,50,0.5',
    "KNMI": "# TX = Maximum (in 0.1 graden)\n# STN,YYYYMMDD,   TX,   RH\n\n  260,20210201,  100,  127",
    "DWD": "STATIONS_ID;MESS_DATUM; RSK; TXK;eor\n   44;20210201;  12.7;  10.0;eor",
    "GSOD": "STATION,DATE,MAX,PRCP,FRSHTT\n1,2021-02-01,50,0.5,0\n1,2021-02-02,9999.9,99.99,0",
    "APSIM": "latitude = -27.5 (DECIMAL DEGREES)\nyear day maxt rain\n() () (oC) (mm)\n2021  32 10 12.7",
    "DSSAT": "*WEATHER DATA : Farm\n\n@DATE  TMAX  RAIN\n21032  10.0  12.7",
    "both units": "date,maxtemp_c,maxtemp_f,totalprecip_in,totalprecip_mm\n2021-02-01,10,50,0.5,12.7",
    "heading": "Rain in Leuven\nTmax (North field)\ndate,tmax,rain\n2021-02-01,10,12.7",
    "ECA&D": "24-28 TX : maximum in 0.1 &#176;C\n30-34 RR : amount in 0.1 mm\n\n"
    "STAID,    DATE,   TX,   RR\n  1,20210201,  100,  127",
    "weekdays": "date,tmax,rain\nMon 01/02/2021 7h30,10,12.7\nSat 13/02/2021 7h30,10,0",
    "totals": "date,tmax,rain\n2021-02-01,10,12.7\nTotal,,12.7\nSource: the farm's station",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_exports_are_read_as_they_come(tmp_path, export):
    day = first_day(read(tmp_path, EXPORTS[export]))
    assert [day["tmax_c"], day["precip_mm"]] == pytest.approx([10, 12.7])


def test_daymets_sunshine_is_that_of_daylight_hours(tmp_path):
    weather = read(tmp_path, "year,yday,dayl (s),srad (W/m^2)\n2021,32,36000,300")
    assert first_day(weather) == {"solar_mj_m2": pytest.approx(10.8)}


def days_of(title, values):
    start = date(2021, 2, 1)
    return "\n".join(
        [f"date,{title}", *(f"{start + timedelta(n)},{v}" for n, v in enumerate(values))]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,rain (buckets)\n2021-02-01,3", "unit 'buckets' of 'rain"),
        ("date,precip_mm\n,furlongs\n2021-02-01,3", "unit 'furlongs'"),
        ("date,tmax (mm)\n2021-02-01,3", "unit 'mm'"),
        ("date,TMAX (F),PRCP\n2021-02-01,50,0.5", "'PRCP' has no unit"),
        ("All values in inches\ndate,rain\n2021-02-01,0.5", "'rain' has no unit"),
        (",in\ndate,rain\n2021-02-01,0.5", "'rain' has no unit"),
        ("Units: °F\ndate,tmax\n2021-02-01,30", "'tmax' has no unit"),
        (days_of("PRCP", np.arange(60) / 50), "'PRCP' has no unit"),
        (days_of("TMIN", range(20, 55)), "another unit"),
        ("date,tmin,tmax\n2021-02-01,9,3\n2021-02-02,8,2", "tmin_c is above tmax_c on 2 days"),
        ("date,rain,Rain\n2021-02-01,1,9", "two columns for precip_mm"),
        ("date,rain\n2021-01-01,50\n2021-02-01,60\n2021-03-01,40", "a row a month"),
        ("date,rain\n21-02-03,1", "either the day or the year"),
        ("time,temp\n2021-02-01 09:00,3\n2021-02-01 10:00,4", "no day is covered"),
        ('date,rain,note\n2021-02-01,1,"wet\n2021-02-02,1,dry', "line 2: a quote"),
    ],
)
def test_what_cannot_be_settled_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("spelling", ["%y-%m-%d", "%d-%m-%y", "%y/%m/%d", "%m/%d/%y", "%y%m%d"])
def test_the_run_of_days_shows_where_a_short_year_stands(tmp_path, spelling):
    rows = [f"{date(2021, 2, 1) + timedelta(n):{spelling}},{n}" for n in range(40)]
    weather = read(tmp_path, "\n".join(["date,precip_mm", *rows]))
    assert (weather.start, weather.columns["precip_mm"].tolist()) == (FIRST, list(range(40)))


def test_fill_values_and_a_minimum_above_the_maximum_are_left_out(tmp_path):
    rows = ["1,9,999.9", "9,1,2", "1,9999.9,M", "1,9,3"]
    weather = read(tmp_path, days_of("tmin,tmax,rain", rows), progress := Progress())
    np.testing.assert_equal(weather.columns["precip_mm"], [np.nan, 2, np.nan, 3])
    np.testing.assert_equal(weather.columns["tmax_c"], [9, np.nan, np.nan, 9])
    assert "tmin_c above tmax_c on 2021-02-02" in progress.warnings[-1]


def hourly(header, spelling, cells, minutes=60):
    times = [datetime(2021, 2, 1) + timedelta(minutes=m) for m in range(0, 60 * 60, minutes)]
    return "\n".join([header, *(f"{time:{spelling}},{cells(time)}" for time in times)])


@pytest.mark.parametrize(
    ("header", "spelling", "minutes"),
    [
        ("datetime", "%Y-%m-%dT%H:%M+01:00", 60),
        ("Date,Time", "%d %b %Y,%I:%M %p", 30),
        ("YEAR,MO,DY,HR", "%Y,%m,%d,%H", 60),
        ("year,doy,hour,min", "%Y,%j,%H,%M", 15),
        ("TIMESTAMP_START", "%Y%m%d%H%M", 30),
    ],
)
def test_parts_of_days_become_whole_days(tmp_path, header, spelling, minutes):
    titles = f"{header},temp,rain (mm),solar (W/m2)"
    text = hourly(titles, spelling, lambda time: f"{time.hour},{minutes / 120},100", minutes)
    weather = read(tmp_path, text, progress := Progress())
    day = {"tmin_c": 0, "tmax_c": 23, "tmean_c": 11.5, "precip_mm": 12, "solar_mj_m2": 8.64}
    assert first_day(weather) == pytest.approx(day)
    assert weather.last_day == FIRST + 1
    assert "for 2021-02-03" in progress.warnings[0]  # of which there is only half


def test_a_rate_is_not_added_up_and_a_running_total_is_refused(tmp_path):
    text = hourly("time,rain (mm/h)", "%F %H:%M", lambda time: 0.5, minutes=10)
    assert first_day(read(tmp_path, text)) == {"precip_mm": 12}
    with pytest.raises(InputError, match="running total"):
        read(tmp_path, hourly("time,Daily Rain (mm)", "%F %H:%M", lambda time: time.hour // 2))


def test_a_daily_table_leads_and_an_hourly_one_adds_what_it_lacks(tmp_path):
    text = hourly("time,rain (mm),cloud_cover (%)", "%FT%H:%M", lambda time: "1,50")
    weather = read(tmp_path, f"{text}\n\ntime,precipitation_sum (mm)\n2021-02-01,7")
    assert first_day(weather) == {"precip_mm": 7, "cloud_cover": 0.5}


@pytest.mark.parametrize("epoch", [date(1899, 12, 30), date(1904, 1, 1)])
def test_a_workbook_is_read_from_the_sheet_that_has_weather(tmp_path, epoch):
    rows = [
        ["Farm"],
        [],
        [None, "Date", "Rain"],
        [None, None, "in"],
        [None, date(2021, 2, 1), 1.125],
    ]
    path = workbook(tmp_path / "w.xlsx", epoch=epoch, Notes=[["By hand"]], North=rows)
    assert first_day(read_weather_csv(path, Progress())) == {"precip_mm": pytest.approx(28.575)}
    workbook(path, North=rows, South=[["date", "tmax"], ["2021-02-01", 4]])
    with pytest.raises(InputError, match=r"North, South.*w.xlsx\|layername=North"):
        read_weather_csv(path, Progress())
    south = read_weather_csv(tmp_path / "w.xlsx|layername=South", Progress())
    assert first_day(south) == {"tmax_c": 4}


def test_the_log_says_what_was_understood_and_what_was_not_used(tmp_path):
    read(tmp_path, "date,rain (in),Hitze,wind,Temp_5cm\n2021-02-01,1,2,3,4", log := Log())
    assert "'rain (in)' as precip_mm in inches" in log.text
    assert "Not used: Hitze, wind, Temp_5cm." in log.text
    assert "'wind' has no unit" in log.warnings[0]
    assert "no column for tmin_c, tmax_c or tmean_c" in log.warnings[1]
