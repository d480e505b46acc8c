"""One file an algorithm: each declares its parameters, and `base` makes them a request."""

from .adapt import Adapt
from .cloud_fill import CloudFill
from .fetch import Fetch
from .future_image import FutureImage

ALGORITHMS = (CloudFill, FutureImage, Fetch, Adapt)
