"""Cloud fill: the image of one day, or a gap-free series."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack

from kgvsf.days import iso
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.sources.imagery.source import Imagery
from kgvsf.tasks.context import (
    open_imagery,
)
from kgvsf.tasks.images.plan import Plan, order_weather, plan_request
from kgvsf.tasks.images.request import CloudFill
from kgvsf.timing import timed


def run(request: CloudFill, output_files: OutputFiles, progress: Progress) -> None:
    with open_imagery(request, progress) as imagery:
        _fill(request, imagery, plan_request(request, imagery), output_files, progress)


def _fill(
    request: CloudFill,
    imagery: Imagery,
    plans: Sequence[Plan],
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    weather = order_weather(request, plans, progress)
    plans[0].prefetch()
    with timed("start-up"):  # torch loads only now that the request has proved good
        from kgvsf.outputs.styles import SOURCE, band_style, image_style
        from kgvsf.tasks.images.fitter import Fitter
        from kgvsf.tasks.images.rasters import ndvi_layer, wants_ndvi, write_image
        from kgvsf.tasks.images.report import summarise, write_report

    fitter = Fitter(request, imagery, timed("weather")(weather.result)(), progress)
    is_series = request.date is None
    periods = [(plan.day, plan.day + request.step - 1) for plan in plans]
    summaries, index = [], None
    with ExitStack() as files:
        for band, (plan, period) in enumerate(zip(plans, periods, strict=True)):
            fit = fitter.fit(plan)
            if wants_ndvi(request, fit) and index is None:
                index = files.enter_context(ndvi_layer(output_files, fit, periods))
            tally = write_image(
                request,
                fit,
                imagery.area,
                output_files,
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
        output_files.results["series"] = [
            str(output_files.final(f".{iso(plan.day)}.tif")) for plan in plans
        ]
        columns = ["date", "mean_ndvi", "observed_share", "modelled_share"]
        output_files.write_table(columns, ([s.facts[name] for name in columns] for s in summaries))
        # The main output is the series' last image, shown at all times.
        shutil.copyfile(output_files.stage(f".{last}.tif"), output_files.stage())
        shutil.copyfile(
            output_files.stage(f".{last}.quality.tif"),
            output_files.stage(".quality.tif", "quality"),
        )
        output_files.stage(".qml").write_text(image_style(fit.cube.bands, None), "utf-8")
        output_files.stage(".quality.qml").write_text(band_style(SOURCE), "utf-8")
    write_report(title, summaries, output_files, progress, facts)
