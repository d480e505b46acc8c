"""Future image: a forecast under the expected weather, or under a scenario."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.weather.scenario import Scenario
from kgvsf.tasks.context import (
    open_imagery,
)
from kgvsf.tasks.images.plan import Plan, order_weather, plan_request
from kgvsf.tasks.images.request import FutureImage
from kgvsf.timing import timed


def run(request: FutureImage, output_files: OutputFiles, progress: Progress) -> None:
    day, as_of = day_number(request.date), day_number(request.as_of)
    scenario = Scenario(request.scenario, as_of, day, progress) if request.scenario else None
    with open_imagery(request, progress) as imagery:
        _forecast(
            request, imagery, plan_request(request, imagery)[0], scenario, output_files, progress
        )


def _forecast(
    request: FutureImage,
    imagery: Imagery,
    plan: Plan,
    scenario: Scenario | None,
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    weather = order_weather(request, [plan], progress, scenario.first_day if scenario else None)
    plan.prefetch()
    with timed("start-up"):  # torch loads only now that the request has proved good
        from kgvsf.backtest.weather_skill import weather_skill
        from kgvsf.tasks.images.fitter import Fitter
        from kgvsf.tasks.images.rasters import ndvi_layer, wants_ndvi, write_image
        from kgvsf.tasks.images.report import summarise, write_report

    fitter = Fitter(request, imagery, timed("weather")(weather.result)(), progress)
    members = scenario.members(fitter.weather_as_of) if scenario else None
    fit = fitter.fit(plan)
    title, notes = f"Forecast for {request.date}, made as of {request.as_of}", []
    facts: dict[str, Any] = {"as_of": str(request.as_of), "lead_days": plan.lead}
    if scenario:
        skill = weather_skill(
            fit.model.network, fit.trials.each(fitter.weather_as_of), fitter.weather_as_of.known
        )
        measured = (
            f"On {skill.dates} hidden dates the network's error was {skill.observed:.4f} with the "
            f"real weather, {skill.muted:.4f} with none and {skill.shuffled:.4f} with its days "
            "shuffled."
        )
        if not (skill.helps and fit.backtest.blend.network):
            raise InputError(
                "The scenario is refused: the backtest shows no skill from weather here, so the "
                "difference would be noise. "
                f"{measured if skill.dates else 'No date could be tested.'} "
                "Run 'Adapt model to area' (kgvsf adapt), then try again with method auto."
            )
        title += f": {scenario.description}"
        notes = [
            "A what-if, not a forecast. The difference layer is this less the normal forecast. "
            f"{measured}"
        ]
        facts |= {"scenario": scenario.description, "weather_skill": asdict(skill)}
    with (
        ndvi_layer(output_files, fit, [(plan.day, plan.day)])
        if wants_ndvi(request, fit)
        else nullcontext() as index
    ):
        tally = write_image(
            request,
            fit,
            imagery.area,
            output_files,
            progress,
            ndvi=(index, 0) if index else None,
            scenario=members,
        )
    write_report(title, [summarise(fit, tally)], output_files, progress, facts, notes)
