"""Every task. The command line, the plugin and the manual's reference are made from this list."""

from dataclasses import dataclass

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kgvsf.errors import InputError
from kgvsf.request.base import Request
from kgvsf.tasks.anomalies.request import Anomalies
from kgvsf.tasks.archive.request import Fetch, Passes
from kgvsf.tasks.clear.request import NextClearDate
from kgvsf.tasks.crops.request import CropMap, Embeddings, FieldRegression
from kgvsf.tasks.images.request import Adapt, CloudFill, FutureImage
from kgvsf.tasks.soil.request import SoilMoisture


@dataclass(frozen=True)
class Cost:
    """Rough figures, for the estimate that comes before a job."""

    dates: int = 0  # whose bands are read, besides one for each week of a period
    seconds: float = 0  # of computing, for a million pixels
    megabytes: float = 0  # of output, for a million pixels
    megabytes_a_date: float = 0  # likewise, for each date that is read
    weather_years: int = 2
    weather_variables: int = 9


@dataclass(frozen=True)
class Task:
    """What a task asks for, where its code is, and what it costs."""

    request: type[Request]
    module: str  # under `kgvsf.tasks`, with `run(request, job) -> Result`; it is loaded on use
    cost: Cost


TASKS = {
    task.request.task: task
    for task in (
        Task(CloudFill, "images.cloud_fill", Cost(dates=16, seconds=16, megabytes=14)),
        Task(
            FutureImage,
            "images.future_image",
            Cost(dates=45, seconds=35, megabytes=14, weather_years=7),
        ),
        Task(CropMap, "crops.crop_map", Cost(dates=1, seconds=45, megabytes=3)),
        Task(
            SoilMoisture,
            "soil.soil_moisture",
            Cost(dates=40, seconds=6, megabytes=6, weather_years=31, weather_variables=5),
        ),
        Task(
            NextClearDate, "clear.next_clear_date", Cost(seconds=1, megabytes=0.1, weather_years=4)
        ),
        Task(Anomalies, "anomalies.anomalies", Cost(dates=1, seconds=60, megabytes=100)),
        Task(Embeddings, "crops.embeddings", Cost(dates=1, seconds=60, megabytes=500)),
        Task(FieldRegression, "crops.field_regression", Cost(dates=1, seconds=15, megabytes=1)),
        Task(Fetch, "archive.fetch", Cost(dates=1, seconds=10, megabytes_a_date=7)),
        Task(Passes, "archive.passes", Cost(weather_years=0)),
        Task(Adapt, "images.adapt", Cost(dates=90, weather_years=3)),
    )
}


def parse_request(fields: object) -> Request:
    """The typed request of a JSON object, or an error that explains each bad field."""
    if not isinstance(fields, dict):
        raise InputError('A request is one JSON object, such as {"task": "cloud-fill", ...}.')
    given = {name: value for name, value in fields.items() if value is not None}
    name = given.pop("task", None)
    if not isinstance(name, str) or name not in TASKS:
        raise InputError(f"Unknown task '{name}'. Choose one of: {', '.join(TASKS)}.")
    kind = TASKS[name].request
    try:
        return kind(**given)
    except ValidationError as error:
        first_problems: dict[object, str] = {}
        for problem in error.errors():  # a field that takes several types has one for each
            first_problems.setdefault(problem["loc"][:1], _explain(problem, kind))
        raise InputError(" ".join(first_problems.values())) from None


def _explain(error: ErrorDetails, kind: type[Request]) -> str:
    name = error["loc"][0] if error["loc"] else None
    if error["type"] == "extra_forbidden":
        used = [field for field in kind.model_fields if field not in kind.unused_fields()]
        return f"{kind.task} has no field '{name}'. It has: {', '.join(used)}."
    if error["type"] == "missing":
        return f"{kind.task} needs '{name}': {kind.model_fields[str(name)].description}."
    message = str(error["msg"]).removeprefix("Value error, ")
    return f"Bad {name or 'request'}: {message}."
