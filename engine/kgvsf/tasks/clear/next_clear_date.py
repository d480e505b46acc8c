"""Next clear date: the odds of a usable image for each coming pass."""

from datetime import UTC, datetime, time
from functools import partial

from kgvsf.data.cube import centre_of
from kgvsf.days import day_number, years_before
from kgvsf.outputs.credits import cube_credits
from kgvsf.outputs.icalendar import calendar
from kgvsf.outputs.result import Result, Value
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.tasks.clear.request import NextClearDate
from kgvsf.tasks.context import Job
from kgvsf.timing import timed

HISTORY_YEARS = 3


def run(request: NextClearDate, job: Job) -> Result:
    """From the masks of past passes, and the weather."""
    first = years_before(job.imagery.last_day(job.as_of), HISTORY_YEARS)
    cube = job.scenes((first, job.as_of))
    weather_as_of = job.weather(cube, (int(cube.days[0]), day_number(request.period[1])))
    with timed("start-up"):  # torch loads only now that the request has proved good
        from kgvsf.tasks.clear.forecast import forecast_passes
        from kgvsf.tasks.clear.raster import odds_raster
        from kgvsf.tasks.clear.report import pass_facts, pass_report
        from kgvsf.tasks.clear.table import pass_parcels, pass_table
    forecast = forecast_passes(request, job, MaskSample(cube, job.area), weather_as_of)

    place = centre_of(cube.grid)
    credits = cube_credits(cube, range(len(cube.days)), weather_as_of.known.credits)
    table = pass_table(forecast, place[0])
    events = [
        (coming.time, f"{coming.sensor.name} pass: {chance:.0%} chance of a clear image")
        for coming, chance in zip(forecast.passes, forecast.p_clear, strict=True)
    ]
    values: dict[str, Value] = {
        "output": odds_raster(job, cube, forecast, credits),
        "table": table,
        "calendar": calendar(events, place, datetime.combine(request.as_of, time(), UTC)),
    }
    return Result(
        values,
        pass_report(forecast, table, credits),
        pass_facts(forecast),
        forecast.answers,
        partial(pass_parcels, forecast, table),
    )
