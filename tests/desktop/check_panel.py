"""The panel, driven by mouse. Its imagery is the example's cube, or a catalogue on this machine."""

import json
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
import qgis.utils
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProject,
    QgsRectangle,
    QgsVector,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QEvent, QPoint, Qt, QTimer
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QApplication, QDockWidget
from qgis.utils import iface

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PATIENCE = 120_000  # milliseconds


class User:
    def __init__(self, qtbot, plugin):
        plugin.action.trigger()
        self.qtbot, self.form = qtbot, plugin.dock.form

    def click(self, button):
        assert button.isEnabled()
        self.qtbot.mouseClick(button, LEFT)

    def draw_rectangle(self, corner, opposite):
        self.click(self.form.rectangle)
        self.qtbot.mousePress(iface.mapCanvas().viewport(), LEFT, pos=corner)
        self.qtbot.mouseRelease(iface.mapCanvas().viewport(), LEFT, pos=opposite)

    def wait(self):
        tasks = QgsApplication.taskManager()
        self.qtbot.waitUntil(
            lambda: not tasks.countActiveTasks() and not self.form.cancel.isEnabled(),
            timeout=PATIENCE,
        )

    def run(self):
        self.click(self.form.run)
        self.wait()
        return newest_group()

    def start(self):
        """Runs, and returns the engine's process once it is at work."""
        from kgvsf_qgis import engine

        self.click(self.form.run)
        self.qtbot.waitUntil(lambda: any(e.busy for e in [*engine._running]), timeout=PATIENCE)
        return next(iter(engine._running)).child


@pytest.fixture
def user(qtbot, plugin):
    """Has tried the example, and is looking at it."""
    user = User(qtbot, plugin)
    if not user.form.run.isEnabled():
        QgsProject.instance().clear()
        user.click(user.form.example)
        user.wait()
    return user


def groups():
    return QgsProject.instance().layerTreeRoot().findGroups()


def newest_group():
    return [node.layer() for node in groups()[0].findLayers()]


def pixel(east, north):
    """On the canvas, so many metres from its middle."""
    canvas = iface.mapCanvas()
    middle = canvas.center()
    point = canvas.getCoordinateTransform().transform(middle.x() + east, middle.y() + north)
    return QPoint(round(point.x()), round(point.y()))


def hectares(user):
    return float(user.form.area_note.text().split()[0])


def test_the_example_arrives_grouped_and_styled_with_its_report(user, monkeypatch):
    assert [group.name() for group in groups()] == ["Cloud fill 2019-07-16"], (
        user.form.status.text()
    )
    image, marks = newest_group()
    assert marks.name() == "Cloud fill 2019-07-16: observed or modelled"
    assert (image.renderer().type(), marks.renderer().type()) == ("multibandcolor", "paletted")
    assert iface.mapCanvas().extent().contains(image.extent())
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    user.click(user.form.report)
    assert "2019-07-16" in Path(opened[0].toLocalFile()).read_text("utf-8")


def test_the_timeline_shows_cloud_and_picks_the_date(user, qtbot):
    timeline = user.form.timeline
    clearest = max(timeline.acquisitions, key=lambda acquisition: acquisition.clear_share)
    cloudiest = min(timeline.acquisitions, key=lambda acquisition: acquisition.clear_share)
    clear, cloudy = (QPoint(round(timeline.position(a.date)), 38) for a in (clearest, cloudiest))
    picture = timeline.grab().toImage()
    assert picture.pixelColor(clear).name() == "#1b9e77"
    assert picture.pixelColor(cloudy).red() > 120
    qtbot.mouseClick(timeline, LEFT, pos=cloudy)
    assert user.form.date.date() == cloudiest.date
    user.click(user.form.earlier)
    user.wait()
    assert QDate(2018, 10, 5) <= timeline.acquisitions[-1].date <= QDate(2019, 4, 3)


def test_a_drawn_rectangle_is_the_area_of_the_result(user, tmp_path):
    user.draw_rectangle(pixel(-300, 200), pixel(300, -200))
    assert hectares(user) == pytest.approx(24, abs=1)
    assert not user.form.rectangle.isChecked()
    user.wait()
    user.form.date.setDate(QDate(2019, 7, 16))
    user.form.folder.setFilePath(str(tmp_path))
    (tmp_path / "cloudfill-2019-07-16-1.tif").write_text("an earlier result")
    image = user.run()[0]
    user.form.folder.setFilePath("")
    assert Path(image.source()) == tmp_path / "cloudfill-2019-07-16-2.tif"
    assert (image.width(), image.height()) == pytest.approx((60, 40), abs=2)


def test_a_polygon_needs_three_corners(user, qtbot):
    def draw(*corners):
        for corner in corners:
            qtbot.mouseClick(iface.mapCanvas().viewport(), LEFT, pos=pixel(*corner))
        qtbot.mouseClick(iface.mapCanvas().viewport(), RIGHT)

    user.click(user.form.polygon)
    draw()
    draw((0, 0), (400, 0))
    assert user.form.polygon.isChecked()
    draw((0, 0), (400, 0), (0, 300))
    assert hectares(user) == pytest.approx(6, abs=0.5)
    user.wait()
    assert user.form.timeline.acquisitions


def test_only_selected_features_are_used(user):
    fields = QgsVectorLayer("Polygon?crs=EPSG:3035", "fields", "memory")
    middle = iface.mapCanvas().center()
    for side in (300, 800):
        feature = QgsFeature()
        feature.setGeometry(
            QgsGeometry.fromRect(QgsRectangle.fromCenterAndSize(middle, side, side))
        )
        fields.dataProvider().addFeatures([feature])
    iface.setActiveLayer(QgsProject.instance().addMapLayer(fields))
    user.click(user.form.selection)
    assert user.form.area_note.text() == "Select polygons in the active layer first."
    fields.selectByIds([1])
    user.click(user.form.selection)
    assert hectares(user) == pytest.approx(9, abs=0.1)
    user.wait()


def test_set_up_engine_opens_its_dialog(user):
    opened = []

    def close_dialog():
        dialog = next(
            w for w in QApplication.topLevelWidgets() if hasattr(w, "algorithm") and w.isVisible()
        )
        opened.append(dialog.algorithm().id())
        dialog.reject()

    QTimer.singleShot(300, close_dialog)
    user.click(user.form.set_up)
    assert opened == ["kgvsf:setup"]


def test_a_crop_map_learns_from_the_chosen_labels(user):
    user.draw_rectangle(pixel(-450, 490), pixel(450, -450))
    user.wait()
    labels = QgsVectorLayer("Point?crs=EPSG:3035&field=cover:string", "labels", "memory")
    for east in range(-400, 401, 100):
        for cover, north in (("meadow", 460), ("forest", -400)):
            feature = QgsFeature(labels.fields())
            feature["cover"] = cover
            feature.setGeometry(
                QgsGeometry.fromPointXY(iface.mapCanvas().center() + QgsVector(east, north))
            )
            labels.dataProvider().addFeatures([feature])
    user.form.product.setCurrentText("Crop map")
    user.form.labels.setLayer(QgsProject.instance().addMapLayer(labels))
    user.form.label_field.setField("cover")
    crops = next(layer for layer in user.run() if layer.name() == "Crop map")
    user.form.product.setCurrentText("Cloud fill")
    assert {"meadow", "forest"} <= {entry.label for entry in crops.renderer().classes()}


def test_cancelling_adds_nothing(user):
    before = len(groups())
    user.start()
    user.click(user.form.cancel)
    user.wait()
    assert (user.form.status.text(), len(groups())) == ("Cancelled.", before)


def test_a_crash_is_explained_and_the_next_run_works(user):
    user.start().kill()
    user.wait()
    assert user.form.status.text().startswith("The engine stopped unexpectedly")
    user.form.product.setCurrentText("Future image")
    image = user.run()[0]
    assert image.name() == "Future image 2019-10-30", user.form.status.text()
    request = json.loads(Path(image.source()).with_suffix(".json").read_text("utf-8"))["request"]
    assert (request["as_of"], request["date"]) == ("2019-09-30", "2019-10-30")


def test_unloading_during_a_job_leaves_nothing_and_reloading_works(user, qtbot):
    before, process = len(groups()), user.start()
    assert qgis.utils.unloadPlugin("kgvsf_qgis")
    assert process.poll() is not None
    qtbot.waitUntil(lambda: not QgsApplication.taskManager().countActiveTasks())
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert iface.mainWindow().findChild(QDockWidget, "kgvsf_panel") is None
    assert len(groups()) == before
    assert qgis.utils.loadPlugin("kgvsf_qgis")
    assert qgis.utils.startPlugin("kgvsf_qgis")
    assert "kgvsf_qgis.panel.dock" not in sys.modules
    user = User(qtbot, qgis.utils.plugins["kgvsf_qgis"])
    user.click(user.form.example)
    user.click(user.form.cancel)
    user.wait()
    assert user.form.timeline.acquisitions


@pytest.fixture
def other_date_than_utc():
    """At any hour, one of the two outermost zones has another date than UTC."""
    with pytest.MonkeyPatch.context() as patch:
        is_morning = datetime.now(timezone.utc).hour < 11  # noqa: UP017
        patch.setenv("TZ", "WEST+12" if is_morning else "EAST-14")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")
def test_the_date_first_offered_runs_where_it_is_not_the_date_of_utc(user, other_date_than_utc):
    field = QgsVectorLayer("Polygon?crs=EPSG:32631", "field", "memory")
    feature = QgsFeature()
    feature.setGeometry(QgsGeometry.fromRect(QgsRectangle(500_400, 5_599_200, 500_800, 5_599_600)))
    field.dataProvider().addFeatures([feature])
    iface.setActiveLayer(QgsProject.instance().addMapLayer(field))
    field.selectAll()
    user.click(user.form.selection)
    user.wait()
    local = datetime.now().date().isoformat()
    assert local != datetime.now(timezone.utc).date().isoformat()  # noqa: UP017
    assert user.form.date.text() == local
    image = user.run()[0]
    assert image.name() == f"Cloud fill {local}", user.form.status.text()
    request = json.loads(Path(image.source()).with_suffix(".json").read_text("utf-8"))["request"]
    assert (request["date"], request["as_of"]) == (local, local)
    assert image.dataProvider().sample(image.extent().center(), 1)[0] > 0
