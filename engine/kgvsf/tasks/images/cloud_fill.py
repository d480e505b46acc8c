"""Cloud fill: the image of one day, or a gap-free series."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack

from kgvsf.days import iso
from kgvsf.outputs.files import Delivery
from kgvsf.progress import Progress
from kgvsf.request import CloudFill
from kgvsf.sources.imagery.source import Imagery
from kgvsf.tasks.images.plan import Plan, order_weather, plan_request
from kgvsf.timing import timed


def run(request: CloudFill, delivery: Delivery, progress: Progress) -> None:
    with Imagery(request, progress) as imagery:
        _fill(request, imagery, plan_request(request, imagery), delivery, progress)


def _fill(
    request: CloudFill,
    imagery: Imagery,
    plans: Sequence[Plan],
    delivery: Delivery,
    progress: Progress,
) -> None:
    weather = order_weather(request, plans, progress)
    plans[0].prefetch()
    with timed("start-up"):  # torch loads only now that the request has proved good
        from kgvsf.outputs.styles import SOURCE, band_style, image_style
        from kgvsf.tasks.images.fitter import Fitter
        from kgvsf.tasks.images.rasters import ndvi_layer, wants_ndvi, write_image
        from kgvsf.tasks.images.report import summarise, write_account

    fitter = Fitter(request, imagery, timed("weather")(weather.result)(), progress)
    is_series = request.date is None
    periods = [(plan.day, plan.day + request.step - 1) for plan in plans]
    summaries, index = [], None
    with ExitStack() as files:
        for band, (plan, period) in enumerate(zip(plans, periods, strict=True)):
            fit = fitter.fit(plan)
            if wants_ndvi(request, fit) and index is None:
                index = files.enter_context(ndvi_layer(delivery, fit, periods))
            tally = write_image(
                request,
                fit,
                imagery.area,
                delivery,
                progress,
                period=period if is_series else None,
                ndvi=(index, band) if index else None,
                is_main=plan is plans[-1],
            )
            summaries.append(summarise(fit, tally, with_pictures=plan is plans[-1]))

    title, facts, last = f"Cloud-free image of {iso(plans[0].day)}", {}, iso(plans[-1].day)
    if is_series:
        title = f"Gap-free series, {iso(plans[0].day)} to {last}"
        facts["series"] = [summary.facts for summary in summaries]
        delivery.results["series"] = [
            str(delivery.final(f".{iso(plan.day)}.tif")) for plan in plans
        ]
        columns = ["date", "mean_ndvi", "observed_share", "modelled_share"]
        delivery.write_table(columns, ([s.facts[name] for name in columns] for s in summaries))
        # The main output is the series' last image, shown at all times.
        shutil.copyfile(delivery.stage(f".{last}.tif"), delivery.stage())
        shutil.copyfile(
            delivery.stage(f".{last}.quality.tif"), delivery.stage(".quality.tif", "quality")
        )
        delivery.stage(".qml").write_text(image_style(fit.cube.bands, None), "utf-8")
        delivery.stage(".quality.qml").write_text(band_style(SOURCE), "utf-8")
    write_account(title, summaries, delivery, progress, facts)
