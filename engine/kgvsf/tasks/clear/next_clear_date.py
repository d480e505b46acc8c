"""Next clear date: the odds of a usable image for each coming pass."""

from kgvsf.data.cube import centre_of
from kgvsf.days import day_number, years_before
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.tasks.clear.request import NextClearDate
from kgvsf.tasks.context import load_weather, open_imagery

HISTORY_YEARS = 3


def run(request: NextClearDate, output_files: OutputFiles, progress: Progress) -> None:
    as_of = day_number(request.as_of)
    with open_imagery(request, progress) as imagery:
        first = years_before(imagery.last_day(as_of), HISTORY_YEARS)
        cube = imagery.cube([(first, as_of)])
        if not len(cube.days):
            raise imagery.nothing_found(first, as_of)
        period = int(cube.days[0]), day_number(request.period[1])
        weather_as_of = load_weather(request, cube.weather, centre_of(cube.grid), period, progress)
        # torch loads only now that the request has proved good.
        from kgvsf.tasks.clear.forecast import forecast_passes
        from kgvsf.tasks.clear.report import write_outputs

        forecast = forecast_passes(request, MaskSample(cube, imagery.area), weather_as_of, progress)
        write_outputs(forecast, cube, imagery.area, output_files, progress)
