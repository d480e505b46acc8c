"""The device, model and weather that the images of one request share."""

from kgvsf.days import day_number
from kgvsf.device import choose_device
from kgvsf.errors import InputError
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.prithvi_fill import load_prithvi
from kgvsf.models.store import load_model
from kgvsf.progress import Progress
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.images.adapted import choose_model
from kgvsf.tasks.images.fit import ImageFit
from kgvsf.tasks.images.plan import Plan
from kgvsf.tasks.images.prithvi_fill import PrithviFit
from kgvsf.tasks.images.request import ImageRequest


class Fitter:
    def __init__(
        self,
        request: ImageRequest,
        imagery: Imagery,
        weather_as_of: WeatherAsOf,
        progress: Progress,
    ) -> None:
        self._request, self._imagery, self._progress = request, imagery, progress
        self.weather_as_of = weather_as_of
        self._device = choose_device(request.device, progress)

    def fit(self, plan: Plan) -> ImageFit:
        request, progress = self._request, self._progress
        if request.method == "prithvi":
            shipped = load_model(ImageModel, None, self._device)
            published = load_prithvi(request.model, self._device)
            if published.last_training_day > day_number(request.as_of):
                raise InputError(
                    "This Prithvi was tuned on imagery after as_of. Give the published one."
                )
            return PrithviFit(plan, shipped, self.weather_as_of, published, progress)
        model = choose_model(
            request, self._imagery, plan.masks.cube, plan.day, self._device, progress
        )
        return ImageFit(plan, model, self.weather_as_of, request.method, progress)
