"""Future image: a forecast under the expected weather, or under a scenario."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.outputs.result import Result
from kgvsf.sources.weather.scenario import Scenario
from kgvsf.tasks.context import Job
from kgvsf.tasks.images.plan import plan_forecast, prefetch_for
from kgvsf.tasks.images.request import FutureImage
from kgvsf.timing import timed

if TYPE_CHECKING:
    from kgvsf.backtest.weather_skill import WeatherSkill
    from kgvsf.tasks.images.fit import ImageFit


def run(request: FutureImage, job: Job) -> Result:
    """A scenario is refused unless the backtest shows that weather helps here."""
    day = day_number(request.date)
    scenario = None
    if request.scenario:
        scenario = Scenario(request.scenario, job.as_of, day, job.progress)
    plan = plan_forecast(job, day)
    weather = prefetch_for(job, [plan], scenario.first_day if scenario else None)
    with timed("start-up"):  # torch loads only now that the request has proved good
        from kgvsf.tasks.images.fit import fit_image
        from kgvsf.tasks.images.parcels import image_parcels
        from kgvsf.tasks.images.rasters import IndexRasters, indices_for, predict_image
        from kgvsf.tasks.images.report import image_report, summarise
    names = indices_for(request, plan.cube.bands)
    with timed("weather"):
        weather_as_of = weather.result()
    members = scenario.members(weather_as_of) if scenario else None
    fit = fit_image(job, plan, request.method, weather_as_of)

    title = f"Forecast for {request.date}, made as of {request.as_of}"
    notes = []
    own_facts: dict[str, Any] = {"as_of": str(request.as_of), "lead_days": plan.lead}
    if scenario:
        skill = _required_skill(fit)
        title += f": {scenario.description}"
        notes.append(
            "A what-if, not a forecast. The difference layer is this less the normal forecast. "
            f"{_in_words(skill)}"
        )
        own_facts |= {"scenario": scenario.description, "weather_skill": asdict(skill)}

    indices = IndexRasters(job, names, fit, [(day, day)])
    image = predict_image(job, fit, indices, scenario=members)
    report, facts = image_report(title, [summarise(fit, image.tally)], job.progress, notes)
    of_parcels = partial(image_parcels, {day: image.rasters}, names, is_series=False)
    values = image.rasters | indices.finish()
    return Result(values, report, facts | own_facts, of_parcels=of_parcels)


def _required_skill(fit: "ImageFit") -> "WeatherSkill":
    from kgvsf.backtest.weather_skill import weather_skill

    trials = fit.trials.each(fit.weather_as_of)
    skill = weather_skill(fit.model.network, trials, fit.weather_as_of.known)
    if not (skill.helps and fit.backtest.blend.network):
        raise InputError(
            "The scenario is refused: the backtest shows no skill from weather here, so the "
            f"difference would be noise. {_in_words(skill)} Run 'Adapt model to area' "
            "(kgvsf adapt), then try again with method auto."
        )
    return skill


def _in_words(skill: "WeatherSkill") -> str:
    if not skill.dates:
        return "No date could be tested."
    return (
        f"On {skill.dates} hidden dates the network's error was {skill.observed:.4f} with the real "
        f"weather, {skill.muted:.4f} with none and {skill.shuffled:.4f} with its days shuffled."
    )
