import pytest
from qgis.core import QgsDateTimeRange, QgsMapRendererSequentialJob, QgsMapSettings
from qgis.PyQt.QtCore import QDate, QDateTime, QSize, Qt


def rendered(layer):
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setOutputSize(QSize(layer.width(), layer.height()))
    settings.setExtent(layer.extent())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def during(day):
    ends = (
        QDateTime.fromString(f"{day}T{hour}:00:00Z", Qt.DateFormat.ISODate) for hour in ("00", "12")
    )
    return QgsDateTimeRange(*ends)


def test_results_arrive_named_and_in_the_fixed_stretch(load):
    layers = load("cloudfill", DATE=QDate(2021, 6, 10))
    assert set(layers) == {"Cloud fill 2021-06-10", "Cloud fill 2021-06-10: observed or modelled"}
    image = layers["Cloud fill 2021-06-10"]
    red = image.dataProvider().block(3, image.extent(), 96, 96).value(40, 40)
    assert rendered(image).pixelColor(40, 40).red() == pytest.approx(
        255 * (red / 0.3) ** (1 / 1.5), abs=3
    )
    marks = rendered(layers["Cloud fill 2021-06-10: observed or modelled"])
    assert (marks.pixelColor(40, 40).name(), marks.pixelColor(90, 90).name()) == (
        "#e6a117",
        "#1b9e77",
    )


def test_a_series_plays_in_the_temporal_controller(load):
    layers = load("cloudfill", START=QDate(2021, 6, 1), END=QDate(2021, 6, 11), NDVI=True)
    times = {name: layer.temporalProperties() for name, layer in layers.items()}
    assert all(time.isActive() for time in times.values())
    shown = {
        name for name, time in times.items() if time.isVisibleInTemporalRange(during("2021-06-11"))
    }
    assert shown == {"Cloud fill 2021-06-11", "Cloud fill: NDVI"}
    ndvi = layers["Cloud fill: NDVI"]
    bands = [
        times["Cloud fill: NDVI"].bandForTemporalRange(ndvi, during(d))
        for d in ("2021-06-10", "2021-06-11")
    ]
    assert bands == [1, 2]


def test_the_engine_stays_warm_and_is_replaced_after_a_crash(load):
    from kgvsf_qgis import engine

    def run():
        load("futureimage", DATE=QDate(2021, 7, 1), AS_OF=QDate(2021, 6, 20))
        return engine._warm[0].child

    first = run()
    assert run() is first
    first.kill()
    first.wait()
    assert run().poll() is None
