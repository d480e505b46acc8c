"""The files that a request may write, known before any work is done."""

from kgvsf.request import Request
from kgvsf.tasks.crops.request import CropMap
from kgvsf.tasks.images.request import Adapt, CloudFill, FutureImage, ImageRequest
from kgvsf.tasks.soil.request import SoilMoisture

_ALWAYS = {
    "cloud-fill": [".quality.tif"],
    "future-image": [".quality.tif"],
    "crop-map": [".confidence.tif", ".csv"],
    "soil-moisture": [".csv"],
    "next-clear-date": [".csv", ".ics"],
    "anomalies": [".csv"],
    "embeddings": [".preview.tif"],
    "field-regression": [".predictions.gpkg"],
}


def planned_endings(request: Request, groups: int) -> list[str]:
    """`groups` is the number of groups of parcels, 0 if there are no parcels."""
    if isinstance(request, Adapt):
        network = "prithvi" if request.method == "prithvi" else "kgvsf"
        return ["adaptation.html", "adaptation.json", f"{network}.json", f"{network}.safetensors"]
    if request.task not in _ALWAYS:
        return [request.output.suffix, *([".json"] if request.task == "fetch" else [])]
    is_series = isinstance(request, CloudFill) and request.date is None
    if groups > 1:
        endings = [".quality.tif"] if isinstance(request, ImageRequest) else []
    else:
        endings = [*_ALWAYS[request.task], *_on_request(request, groups > 0)]
    styles = [e.removesuffix(".tif") + ".qml" for e in endings if e.endswith(".tif")]
    if groups:
        endings += [".parcels.gpkg", ".parcels.csv"]
    if groups == 1:
        endings.append(".parcels.html")
    if groups and (is_series or request.task == "next-clear-date"):
        endings.append(".parcels.dates.csv")
    return [request.output.suffix, ".json", ".html", ".qml", *endings, *styles]


def _on_request(request: Request, has_parcels: bool) -> list[str]:
    endings = []
    if isinstance(request, ImageRequest) and (request.ndvi or has_parcels):
        endings += [".ndvi.tif", ".change.tif"]
    if isinstance(request, CloudFill) and request.date is None:
        endings.append(".csv")
        endings += [f".{day}{kind}.tif" for day in request.dates for kind in ("", ".quality")]
    if isinstance(request, FutureImage) and request.scenario:
        endings.append(".difference.tif")
    if isinstance(request, SoilMoisture) and request.imagery != "none":
        endings.append(".wetness.tif")
    if isinstance(request, CropMap):
        may_train = request.labels or (request.is_remote and not request.classifier)
        if may_train:
            endings.append(".classifier")
        if may_train or request.classifier:
            endings.append(".label-next.gpkg")
        if request.sample_size:
            endings.append(".sample.gpkg")
    return endings
