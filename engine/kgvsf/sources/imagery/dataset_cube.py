"""An `xarray.Dataset` as a cube, read by window. The dataset is never changed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import BANDS, Sky, in_product_order
from kgvsf.data.cube import Acquisition, Cube, centre_of
from kgvsf.data.cube_format import CUBE_FORMAT, SKY_LAYER
from kgvsf.data.sensors import SENTINEL_2, Sensor, sensor_of
from kgvsf.data.windows import Window, window_shape
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.imagery import layouts
from kgvsf.sources.imagery.dataset_axes import UnusableError, axes_of, grid_of, times_of, weather_of
from kgvsf.sources.imagery.encoding import COUNT, Encoding, mask_codes
from kgvsf.sources.imagery.physics import judged_bands
from kgvsf.sources.imagery.radiometry import Radiometry, SceneFormat, Stored
from kgvsf.sources.imagery.scenes import FIRST_BASELINE_WITH_OFFSET
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.timing import timed

if TYPE_CHECKING:
    import xarray

# The attributes and coordinates that may say what the imagery is.
_TELLING = (
    "platform", "constellation", "sensor", "collection", "level", "processing_level",
    "s2:product_type", "id", "system:id",
)  # fmt: skip
_NO_DATA = ("_FillValue", "missing_value", "nodata")


class DatasetCube(Cube):
    """One acquisition for each time step, so a pass may come more than once."""

    def __init__(
        self, dataset: "xarray.Dataset", name: str, settings: ImagerySettings, progress: Progress
    ) -> None:
        self.name = name
        self._dataset = dataset
        try:
            self._describe()
        except UnusableError as error:
            raise self._invalid(*error.args) from error
        self.radiometry = Radiometry(self._scene_format, self._read_stored, settings, progress)
        self.radiometry.compare_with(range(len(self.acquisitions)), self.whole)

    def read_sky(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8]:
        sky = np.full((len(time_indices), *window_shape(window)), Sky.UNKNOWN, np.uint8)
        delivered = [name for name in self.masks if name != "cloud"]
        if delivered:
            codes = self._codes(delivered[0], time_indices, window)
            sky = self._sensors[0].masks[delivered[0]].decode(codes)
        elif "cloud" in self.masks and SKY_LAYER in self._variables:
            states = self._read(SKY_LAYER, time_indices, window)
            sky = np.where(states < Sky.NO_DATA, states, Sky.NO_DATA).astype(np.uint8)
        if "cloud" in self.masks:  # where it is known, it overrules the others
            cloud = self._codes("cloud", time_indices, window)
            sky[(cloud == 0) & (sky != Sky.SNOW)] = Sky.CLEAR
            sky[cloud == 1] = Sky.CLOUD
        return sky

    def read_scl(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        if "SCL" not in self.masks:
            return None
        return self._codes("SCL", time_indices, window).astype(np.uint8)

    def read_bands(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint16]:
        counts = np.empty((len(time_indices), len(self.bands), *window_shape(window)), np.uint16)
        encodings = self.radiometry.encodings(time_indices, window) if self.bands else []
        for position, band in enumerate(self.bands):
            for at, stored in enumerate(self._read_band(band, time_indices, window)):
                counts[at, position] = encodings[at][band].counts(stored)
        return counts

    def lacks_data(self, time_indices: Sequence[int], window: Window) -> NDArray[np.bool_]:
        """(time, y, x): where its first band has none. It needs no scale."""
        band = self.bands[0]
        images = zip(time_indices, self._read_band(band, time_indices, window), strict=True)
        return np.array([self._scene_format(at).encodings[band].lacks_data(v) for at, v in images])

    def close(self) -> None:
        """The dataset is its owner's to close."""

    def _invalid(self, cause: str, remedy: str) -> InputError:
        return InputError(f"The cube {self.name} cannot be used: {cause}. {remedy}.")

    def _describe(self) -> None:
        dataset = self._dataset
        if dataset.attrs.get("kgvsf_cube_format", CUBE_FORMAT) > CUBE_FORMAT:
            raise UnusableError("a newer release wrote it", "Upgrade the engine")
        self._axes = axes_of(dataset)
        self._variables = self._images()
        times = times_of(dataset, self._axes.time)
        self._steps = sorted(range(len(times)), key=times.__getitem__)
        self._producer = self._find_producer()
        platforms = [self._platform(text) for text in self._labels("platform")]
        self._find_layers(list(dict.fromkeys(map(sensor_of, platforms))) or [SENTINEL_2])

        first_layer = self._layers[self._sensors[0]][(*self.bands, *self.masks)[0]]
        self.grid = grid_of(dataset, self._axes, self._holders[first_layer])
        longitude = centre_of(self.grid)[0]
        orbits = self._labels("orbit", "sat:relative_orbit")
        scenes = self._labels("scenes", "id")
        self._baselines = self._labels("s2:processing_baseline")
        self.acquisitions = [
            Acquisition(
                times[step],
                platforms[step],
                int(_number(orbits[step])) or None,
                tuple(scenes[step].split()),
                longitude,
            )
            for step in self._steps
        ]
        credits = [*str(dataset.attrs.get("credits", "")).splitlines(), self._producer.credit]
        self.credits = tuple(line for line in credits if line)
        self.weather = weather_of(dataset)

    def _images(self) -> dict[str, "xarray.Variable"]:
        """The variables of time, y and x. One with a band dimension counts once for each band."""
        images: dict[str, xarray.Variable] = {}
        self._holders: dict[str, str] = {}  # the dataset's variable that each comes from
        for name, array in self._dataset.data_vars.items():
            others = [dimension for dimension in array.dims if dimension not in self._axes]
            if array.ndim - len(others) < len(self._axes) or len(others) > 1:
                continue
            parts = {str(name): array.variable}
            if others and array.sizes[others[0]] == 1 and array[others[0]].dtype.kind in "iu":
                parts = {str(name): array.variable.isel({others[0]: 0})}
            elif others:
                labels = enumerate(array[others[0]].values)
                parts = {str(label): array.variable.isel({others[0]: at}) for at, label in labels}
            images |= parts
            self._holders |= dict.fromkeys(parts, str(name))
        return images

    def _find_producer(self) -> layouts.Producer:
        if "kgvsf_cube_format" in self._dataset.attrs:
            return layouts.PLAIN
        texts = [text for name in _TELLING for text in dict.fromkeys(self._labels(name))]
        named = layouts.producer_of("\n".join([self.name, *texts]))
        producer = layouts.with_layers(named, self._variables)
        producer.check(f"The cube {self.name}")
        return producer

    def _platform(self, label: str) -> str | None:
        if self._producer.platform and not layouts.platform_named(label):
            return self._producer.platform
        if re.fullmatch(SENTINEL_2.platforms, label.lower()):  # the family, not one satellite
            return None
        return layouts.platform_named(label) or label or None

    def _find_layers(self, sensors: list[Sensor]) -> None:
        """Sets `bands` and `masks` to those that all its sensors have."""
        self._sensors = sorted(sensors, key=lambda sensor: sensor is not SENTINEL_2)
        self._layers = {s: layouts.layers_among(self._variables, s) for s in self._sensors}
        first = self._layers[self._sensors[0]]
        if "SCL" not in first and "SCL" in self._variables:  # from an earlier release's HLS
            self._sensors.insert(0, SENTINEL_2)
            first = self._layers[SENTINEL_2] = layouts.layers_among(self._variables, SENTINEL_2)
        self.bands = in_product_order(set(first).intersection(*self._layers.values()))
        self.masks = tuple(name for name in self._sensors[0].masks if name in first)
        if not (self.bands or self.masks):
            raise UnusableError(
                "it has no band and no mask of time, y and x", f"Name bands {', '.join(BANDS)}"
            )

    @property
    def unused(self) -> list[str]:
        """The names of its variables that are not read."""
        used = {
            SKY_LAYER,
            "platform",
            "orbit",
            "scenes",
            *(self.weather.columns if self.weather else ()),
        }
        for layers in self._layers.values():
            used |= {name for layer, name in layers.items() if layer in self.bands + self.masks}
        arrays = [str(name) for name, array in self._dataset.data_vars.items() if array.ndim]
        others = [name for name in arrays if name not in self._holders.values()]
        return [name for name in (*self._variables, *others) if name not in used]

    def _labels(self, *names: str) -> list[str]:
        """Each time step's text under the first of these names that the dataset has, or ''."""
        steps = self._dataset.sizes[self._axes.time]
        for name in names:
            variable = self._dataset.variables.get(name)
            if variable is not None and variable.dims in ((), (self._axes.time,)):
                return [str(value) for value in np.broadcast_to(variable.values, steps)]
            if name in self._dataset.attrs and name not in ("orbit", "scenes"):
                return [str(self._dataset.attrs[name])] * steps
        return [""] * steps

    def _scene_format(self, time_index: int) -> SceneFormat:
        acquisition = self.acquisitions[time_index]
        layers = self._layers[acquisition.sensor]
        encodings = {band: self._encoding(self._variables[layers[band]]) for band in self.bands}
        # A baseline says what ESA delivered, but not what has been done to it since.
        is_open = _number(self._baselines[self._steps[time_index]]) >= FIRST_BASELINE_WITH_OFFSET
        return SceneFormat(acquisition.day, encodings, None if is_open else 0)

    def _encoding(self, variable: "xarray.Variable") -> Encoding:
        encoding = replace(self._producer.encoding, no_data=_no_data(variable))
        if variable.attrs.keys() & {"scale_factor", "add_offset"}:
            gain = float(variable.attrs.get("scale_factor", 1))
            bias = float(variable.attrs.get("add_offset", 0))
            if gain != 1 or bias:
                return replace(encoding, scale=COUNT, offset=0, gain=gain, bias=bias)
        if variable.encoding.get("add_offset") and "_FillValue" in variable.encoding:
            return replace(encoding, zero_is_data=True)  # xarray has decoded it
        return encoding

    def _read_stored(self, time_indices: Sequence[int], window: Window) -> dict[int, Stored]:
        bands = {b: self._read_band(b, time_indices, window) for b in judged_bands(self.bands)}
        sky = self.read_sky(time_indices, window)
        scl = self.read_scl(time_indices, window)
        return {
            time_index: Stored(
                {band: values[at] for band, values in bands.items()},
                sky[at],
                None if scl is None else scl[at],
            )
            for at, time_index in enumerate(time_indices)
        }

    def _read_band(
        self, band: str, time_indices: Sequence[int], window: Window
    ) -> list[NDArray[Any]]:
        """(y, x) for each time index. Sensors may keep one band under different names."""
        names = [self._layers[self.acquisitions[at].sensor][band] for at in time_indices]
        images: dict[int, NDArray[Any]] = {}
        for name in dict.fromkeys(names):
            own = [at for at, other in zip(time_indices, names, strict=True) if other == name]
            images |= zip(own, self._read(name, own, window), strict=True)
        return [images[time_index] for time_index in time_indices]

    def _codes(self, mask: str, time_indices: Sequence[int], window: Window) -> NDArray[np.uint16]:
        sensor = self._sensors[0]
        name = self._layers[sensor][mask]
        stored = self._read(name, time_indices, window)
        no_data = _no_data(self._variables[name])
        return mask_codes(stored, mask, sensor.masks[mask], no_data, self.name)

    @timed("imagery")
    def _read(self, name: str, time_indices: Sequence[int], window: Window) -> NDArray[Any]:
        """(time, y, x) as stored."""
        variable = self._variables[name]
        if not len(time_indices):
            return np.empty((0, *window_shape(window)), variable.dtype)
        steps = [self._steps[time_index] for time_index in time_indices]
        part = variable.isel(dict(zip(self._axes, (steps, *window), strict=True)))
        try:
            values = part.values.transpose(part.get_axis_num(self._axes))
        except (RuntimeError, OSError) as error:
            raise self._invalid(f"{name} is damaged ({error})", "Fetch or copy it again") from error
        return _unsigned(values, variable.attrs)


def _unsigned(values: NDArray[Any], attributes: Mapping[Any, Any]) -> NDArray[Any]:
    """NetCDF 3 has no unsigned numbers, and marks those that it stores as signed."""
    if attributes.get("_Unsigned") == "true" and values.dtype.kind == "i":
        return values.astype(f"u{values.dtype.itemsize}")
    return values


def _no_data(variable: "xarray.Variable") -> tuple[float, ...]:
    declared = [np.ravel(variable.attrs[name]) for name in _NO_DATA if name in variable.attrs]
    numbers = [_unsigned(v, variable.attrs) for v in declared if v.dtype.kind in "iuf"]
    return tuple(value for values in numbers for value in values.tolist())


def _number(text: str) -> float:
    """0 if it is none."""
    return float(text) if text.replace(".", "", 1).isdecimal() else 0
