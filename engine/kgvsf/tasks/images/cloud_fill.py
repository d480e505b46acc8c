"""Cloud fill: the image of one day, or a gap-free series."""

from collections.abc import Mapping, Sequence
from functools import partial

from kgvsf.days import day_number, iso
from kgvsf.outputs import styles
from kgvsf.outputs.raster import Raster
from kgvsf.outputs.result import DataTable, Result, Value
from kgvsf.tasks.context import Job
from kgvsf.tasks.images.plan import plan_fills, prefetch_for
from kgvsf.tasks.images.request import CloudFill
from kgvsf.timing import timed

SERIES_COLUMNS = ("date", "mean_ndvi", "observed_share", "modelled_share")


def run(request: CloudFill, job: Job) -> Result:
    """Each day is fitted and predicted on its own. The last one is the main output."""
    plans = plan_fills(job, [day_number(date) for date in request.dates])
    weather = prefetch_for(job, plans)
    with timed("start-up"):  # torch loads only now that the request has proved good
        from kgvsf.tasks.images.fit import fit_image
        from kgvsf.tasks.images.parcels import image_parcels
        from kgvsf.tasks.images.rasters import IndexRasters, indices_for, predict_image
        from kgvsf.tasks.images.report import image_report, summarise
    names = indices_for(request, plans[0].cube.bands)
    with timed("weather"):
        weather_as_of = weather.result()
    is_series = request.date is None
    if is_series and request.is_remote:  # a lost scene must not be found only at the last date
        for plan in plans:
            plan.read_sample()

    periods = [(plan.day, plan.day + request.step - 1) for plan in plans]
    images: dict[int, dict[str, Raster]] = {}
    summaries = []
    for plan, period in zip(plans, periods, strict=True):
        fit = fit_image(job, plan, request.method, weather_as_of)
        if plan is plans[0]:
            indices = IndexRasters(job, names, fit, periods)
        is_main = plan is plans[-1]
        shown_during = period if is_series else None
        image = predict_image(job, fit, indices, period=shown_during, is_main=is_main)
        images[plan.day] = image.rasters
        summaries.append(summarise(fit, image.tally, with_pictures=is_main))

    values: dict[str, Value] = {**images[plans[-1].day], **indices.finish()}
    title = f"Cloud-free image of {iso(plans[0].day)}"
    if is_series:
        title = f"Gap-free series, {iso(plans[0].day)} to {iso(plans[-1].day)}"
    report, facts = image_report(title, summaries, job.progress)
    if is_series:
        facts["series"] = [summary.facts for summary in summaries]
        values |= _series_values(images, facts["series"])
    of_parcels = partial(image_parcels, images, names, is_series=is_series)
    return Result(values, report, facts, of_parcels=of_parcels)


def _series_values(
    images: Mapping[int, Mapping[str, Raster]], facts: Sequence[Mapping[str, object]]
) -> dict[str, Value]:
    """The dated members; and as the main output the last one, shown at all times."""
    last = images[max(images)]
    bands = last["output"].spec.names
    return {
        "output": last["output"].described(style=styles.image_style(bands, None)),
        "quality": last["quality"].described(style=styles.band_style(styles.SOURCE)),
        "series": {iso(day): rasters["output"] for day, rasters in images.items()},
        "series_quality": {iso(day): rasters["quality"] for day, rasters in images.items()},
        "table": DataTable(SERIES_COLUMNS, [[own[n] for n in SERIES_COLUMNS] for own in facts]),
    }
