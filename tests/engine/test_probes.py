from pathlib import Path

import numpy as np
import pytest
import shapely

from kgvsf import InputError, Progress
from kgvsf.days import iso
from kgvsf.sources.ground.probes import FarProbesError, read_probes
from tests.support import landscape
from tests.support.files import layer
from tests.support.tables import Log, workbook

DATES = [f"2021-06-{day}" for day in range(10, 20)]


def read(tmp_path, text, progress=None, name="probes.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return read_probes(tmp_path / name, (3, 50.5), 1, progress or Progress())


def test_bad_probes_are_named(tmp_path):
    rows = [f"{date},{25 if row in (2, 3) else 0.25}" for row, date in enumerate(DATES)]
    with pytest.raises(InputError, match="lines 4, 5: these are in percent"):
        read(tmp_path, "\n".join(["date,soil_moisture", *rows]))
    places = [shapely.Point(3, 50.5)] * 9 + [shapely.Point(5, 50.5)]
    points = layer(places, 4326, Date=DATES, soil_moisture=[-0.2] + [0.25] * 9)
    read_probes(points, (3, 50.5), 1, progress := Progress())
    assert "features 0: no soil holds" in progress.warnings[0]
    assert "features 9: over 10 km" in progress.warnings[1]


def test_probes_that_are_all_far_away_have_an_error_of_their_own(tmp_path):
    with pytest.raises(FarProbesError, match="over 10 km"):
        read(tmp_path, "date,soil_moisture,lon,lat\n2021-06-10,0.2,5,50.5")
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "date,soil_moisture,lon,lat\n2021-06-10,-0.2,5,50.5")
    assert not isinstance(refusal.value, FarProbesError)


def table(header, *cells):
    """Each of `cells` is a row on each date."""
    return "\n".join([header, *(f"{date},{row}" for date in DATES for row in cells)])


@pytest.mark.parametrize(
    "text",
    [
        table("Timestamp,VWC (%)", "25"),
        table("date,Soil Moisture", "25%"),
        table("date,m³/m³ Water Content,°C Soil Temperature", "0.25,18"),
        table("date,soil_moisture,soil_moisture_flag,Matric (kPa)", "0.25,1,30"),
        table("date,value", "0.25"),
        table("date,soil_moisture,depth_cm", "0.4,20", "0.25,5", "0.45,50"),
        table("date,soil_moisture,Depth", "0.4,10-30 cm", "0.25,0-10 cm"),
        table("date,soil_moisture,depth", "0.4,-0.1", "0.25,-0.05"),
        table("date,sensor,sm,depth_in", "B,0.4,4", "A,0.25,2"),
        table("date,VWC_20cm,VWC_5cm,T_5cm", "0.4,0.25,18"),
        table("date,Moisture 1 (50 cm) [%],Moisture 2 (5 cm) [%]", "40,25"),
        table("date,SOIL_MOISTURE_5_DAILY,SOIL_MOISTURE_10_DAILY", "0.25,0.4"),
        table("date,probe,soil_moisture", "P1_5cm,0.25", "P1_30cm,0.4"),
        table("date,soil_moisture,soil_moisture_smap", "0.25,0.4"),
        table("date,soil_moisture", "\uff10\uff0e\uff12\uff15"),
        table("date,North (%),South (%)", "20,30"),
        table("date,soil_moisture,moisture depth (cm below surface)", "0.25,5", "0.4,50"),
        table("Date,SMS.I-1:-2 (pct) (loam),SMS.I-1:-8 (pct) (loam)", "25,40"),
        table("date,5 cm,30 cm", "25,40"),
        table("date,VWC 5cm,VWC 20cm", "0,0.25"),
        table("date,soil_moisture,Longitude,Latitude", "0.25,3,50.5", "0.05,-3.7,40.4"),
        table("date,soil_moisture,Long,Lat", "0.25,3°E,50.5°N", "0.25,3°E,50.5°N"),
        table(
            '"TOA5","Farm"\n"TIMESTAMP","RECORD","VWC_Avg"\n"TS","RN","m^3/m^3"\n"","","Avg"',
            "1,0.25",
        ),
    ],
)
def test_the_top_soil_of_the_area_is_found_in_any_layout(tmp_path, text):
    days, values = read(tmp_path, text).daily()
    assert list(map(iso, days)) == DATES
    assert values == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("date,soil_moisture (kPa)", "25"), "kPa"),
        (table("date,soil_moisture_kPa", "25"), "kPa"),
        (table("date,soil_moisture\n,cbar", "25"), "not in a unit of water content"),
        (table("date,soil_moisture (mm)", "25"), "not in a unit of water content"),
        (table("date,moisture", "612"), "another unit"),
        (table("date,soil_moisture,depth", "0.3,60"), "shallowest depth is 60 cm"),
        (table("date,soil_moisture,depth", "0.3,topsoil"), "line 2: 'topsoil' in depth"),
        (table("date,soil_moisture,x,y", "0.3,500000,5600000"), "not a longitude"),
        (table("date,tmin,tmax", "3,12"), "no column soil_moisture among tmin, tmax"),
        (table("date,soil_moisture", "0"), "zeros of a sensor"),
    ],
)
def test_what_is_not_the_water_content_of_top_soil_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_probes_are_told_apart_so_that_one_stopping_is_no_change(tmp_path):
    long = table("date,Probe ID,vwc", "wet,0.35", "dry,0.15").rsplit("\n", 1)[0]
    wide = table("date,wet,dry", "0.35,0.15").removesuffix("0.15")
    for text in (long, long.replace("Probe ID", "Messstelle"), wide):
        readings = read(tmp_path, text)
        assert readings.labels() == ["dry", "wet"]
        assert readings.daily()[1] == pytest.approx(0.25, abs=1e-4)


def test_each_place_gives_its_shallowest_sensor_and_the_others_are_named(tmp_path):
    sensors = ["A,3,5", "A,3,10", "B,3.001,10", "C,3.002,20"]
    text = table("date,site,lon,depth,lat,vwc,battery", *(f"{s},50.5,0.3,12" for s in sensors))
    assert read(tmp_path, text, log := Log()).labels() == ["A at 5 cm", "B at 10 cm"]
    assert "left out A at 10 cm, C at 20 cm" in log.warnings[0]
    assert "'vwc' as soil moisture in m3/m3. Not used: battery." in log.text


@pytest.mark.parametrize(
    "titles",
    [
        "SWC_1_1_1,SWC_1_2_1,SWC_1_3_1",
        "SWC_PI_F_2_1_A,SWC_PI_F_2_2_A,SWC_PI_F_1_3_A",
        "SWC_F_MDS_1,SWC_F_MDS_2,SWC_F_MDS_3",
        "A1(5),A2(15),A3(25)",
    ],
)
def test_a_profiles_deeper_sensors_are_not_averaged_in(tmp_path, titles):
    readings = read(tmp_path, table(f"date,{titles}", "20,35,40"), log := Log())
    assert readings.daily()[1] == pytest.approx(0.2)
    assert titles.split(",")[2] in f"{log.text} {log.warnings}"


def test_zeros_are_left_out_unless_the_soil_dried_down_to_them(tmp_path):
    unplugged = [0, 0.3, 0.3, 0, 0, 0, 0.28, 0.27, 0.26, 0]
    desert = [0.06, 0.03, 0.01, 0, 0, 0.12, 0.06, 0.02, 0, 0]
    rows = [f"{date},{a},{b}" for date, a, b in zip(DATES, unplugged, desert, strict=True)]
    readings = read(tmp_path, "\n".join(["date,sm_a,sm_b", *reversed(rows)]))
    assert readings.values[readings.names == "sm_a"].tolist() == [0.3, 0.3, 0.28, 0.27, 0.26]
    assert readings.values[readings.names == "sm_b"].tolist() == desert


def test_a_longitude_of_minus_99_is_a_place(tmp_path):
    with pytest.raises(FarProbesError):
        read(tmp_path, table("date,soil_moisture,lon,lat", "0.25,-99.0,40"))


STATION = "NET  NET  Old Mill  50.50000  3.00000  20.00  0.00  0.05"


@pytest.mark.parametrize(
    ("header", "line"),
    [(f"{STATION} Probe-2\r", "{0} {1}"), ("", f"{{0}} {{0}} {STATION} {{1}}")],
)
def test_ismn_files_are_read_without_their_dubious_values(tmp_path, header, line):
    records = {"00:00": "0.2000 G M", "01:00": "0.3000 G M", "02:00": "0.7000 D05,C02 M"}
    text = header + "\n".join(line.format(f"2021/06/10 {t}", v) for t, v in records.items())
    readings = read(tmp_path, text, name="NET_NET_Mill_sm_0.00_0.05.stm")
    assert readings.values.tolist() == [0.2, 0.3]
    assert readings.places.tolist() == [[3, 50.5]] * 2
    assert readings.labels() == ["Old Mill at 2.5 cm"]
    with pytest.raises(InputError, match="not of soil moisture"):
        read(tmp_path, text, name="NET_NET_Mill_ts_0.00_0.05.stm")


def test_a_workbook_and_a_layer_have_names_and_depths_too(tmp_path):
    columns = {"Date": [20210610] * 2, "Name": ["A"] * 2, "Depth": [30, 5], "VWC (%)": [0.4, 0.25]}
    book = workbook(tmp_path / "p.xlsx", Probes=[columns, *zip(*columns.values(), strict=True)])
    for source in (book, layer([shapely.Point(3, 50.5)] * 2, 4326, **columns)):
        readings = read_probes(source, (3, 50.5), 1, Progress())
        assert (readings.labels(), readings.values.tolist()) == (["A at 5 cm"], [0.25])
        assert iso(readings.days[0]) == "2021-06-10"


def test_the_report_names_each_probe_and_marks_a_silent_one(run, tmp_path):
    days = np.arange(18_300, 18_800)
    weather = landscape.climate(days)
    rows = zip(map(iso, days), *(values.tolist() for values in weather.values()), strict=True)
    workbook(tmp_path / "farm.xlsx", Old=[["date", "rain"]], Now=[["date", *weather], *rows])
    lines = [f"{iso(day)},0.3,{0.2 if day < 18_780 else ''}" for day in days[-50:]]
    (tmp_path / "probes.csv").write_text("\n".join(["date,North <1>,South", *lines]))
    result = run(
        "soil-moisture",
        aoi=[3.0, 50.5, 3.004, 50.504],
        imagery="none",
        weather=f"{tmp_path / 'farm.xlsx'}|layername=Now",
        probes=tmp_path / "probes.csv",
        start=iso(18_790),
        end=iso(18_799),
    )
    report = Path(result["report"]).read_text("utf-8")
    assert f"<td>North &lt;1&gt;</td><td>{iso(18_799)}</td>" in report
    assert f"<td>South</td><td>{iso(18_779)} (silent for 20 days)</td>" in report
