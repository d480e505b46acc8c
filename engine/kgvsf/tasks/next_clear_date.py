"""Next clear date: the odds of a usable image for each coming pass."""

from kgvsf.days import day_number, years_before
from kgvsf.outputs.delivery import Delivery
from kgvsf.progress import Progress
from kgvsf.request import NextClearDate
from kgvsf.sources.cube import centre_of
from kgvsf.sources.imagery import Imagery
from kgvsf.sources.outlook import load_outlook
from kgvsf.sources.survey import Survey

HISTORY_YEARS = 3


def run(request: NextClearDate, delivery: Delivery, progress: Progress) -> None:
    as_of = day_number(request.as_of)
    with Imagery(request, progress) as imagery:
        first = years_before(imagery.last_day(as_of), HISTORY_YEARS)
        cube = imagery.cube([(first, as_of)])
        if not len(cube.days):
            raise imagery.nothing_found(first, as_of)
        period = int(cube.days[0]), day_number(request.period[1])
        outlook = load_outlook(request, cube.weather, centre_of(cube.grid), period, progress)
        # torch loads only now that the request has proved good.
        from kgvsf.tasks.clear.outputs import write_outputs
        from kgvsf.tasks.clear.prospect import foresee

        prospect = foresee(request, Survey(cube, imagery.area), outlook, progress)
        write_outputs(prospect, cube, imagery.area, delivery, progress)
