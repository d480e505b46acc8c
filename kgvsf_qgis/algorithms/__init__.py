"""One file an algorithm: each declares its parameters, and `base` makes them a request."""

from .adapt import Adapt
from .anomalies import Anomalies
from .cloud_fill import CloudFill
from .crop_map import CropMap
from .embeddings import Embeddings
from .fetch import Fetch
from .field_regression import FieldRegression
from .future_image import FutureImage
from .maintenance import Doctor, Setup
from .next_clear_date import NextClearDate
from .passes import Passes
from .soil_moisture import SoilMoisture

ALGORITHMS = (
    CloudFill,
    FutureImage,
    CropMap,
    SoilMoisture,
    NextClearDate,
    Anomalies,
    Embeddings,
    FieldRegression,
    Fetch,
    Passes,
    Adapt,
    Setup,
    Doctor,
)
