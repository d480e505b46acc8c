"""The units that weather comes in, and how each becomes ours."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kgvsf.sources.tables.titles import squeezed


@dataclass(frozen=True)
class Unit:
    """Ours is `factor` times a value, plus `offset`."""

    name: str
    factor: float = 1.0
    offset: float = 0.0
    adds_up: bool = False  # an amount for each row, as against a level or a rate

    def converted(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values in our unit."""
        return values * self.factor + self.offset


@dataclass(frozen=True)
class Quantity:
    """What is measured. The keys of `units` are regular expressions for `squeezed` text."""

    ours: str  # in words, for messages
    units: dict[str, Unit]  # ours comes first

    @property
    def our_unit(self) -> Unit:
        """That of `Weather`."""
        return next(iter(self.units.values()))

    def unit(self, text: str) -> Unit | None:
        """The unit that `text` spells, such as `°F`, `in 0.1 mm` or `kW-hr/m^2/day`."""
        spelling = _SPELLING.fullmatch(squeezed(text))
        if not spelling:
            return None
        unit = self._plain(spelling["unit"]) or self._rate(spelling["unit"])
        if unit and spelling["tenths"]:
            return replace(unit, name=f"0.1 {unit.name}", factor=unit.factor / 10)
        return unit

    def _plain(self, text: str) -> Unit | None:
        return next((u for pattern, u in self.units.items() if re.fullmatch(pattern, text)), None)

    def _rate(self, text: str) -> Unit | None:
        for period, (pattern, times_a_day) in _PERIODS.items():
            parts = re.fullmatch(f"(.+?)(?:per|a)?(?:{pattern})1?", text)
            if parts and (amount := self._plain(parts[1])) and amount.adds_up:
                return Unit(f"{amount.name} per {period}", amount.factor * times_a_day)
        return None


_SPELLING = re.compile(
    r"(in(?!ch|hg|$|per|h$|hr|d$|day))?(?P<tenths>01|110|tenths?(of)?)?(?P<unit>.+)"
)
_PERIODS = {"day": ("day|d", 1), "hour": ("hour|hr|h", 24), "second": ("sec|s", 86_400)}
_DEGREES = (
    "(deg|degrees?|graden|grad|o|a|176)?"  # the last three are what some files make of the sign
)
_A_SQUARE_METRE = "(per)?(m2?|mm|sqm)?"

TEMPERATURE = Quantity(
    "degrees Celsius",
    {
        f"{_DEGREES}(c|celsius|centigrade)": Unit("°C"),
        f"{_DEGREES}(f|fahrenheit)": Unit("°F", 1 / 1.8, -32 / 1.8),
        f"{_DEGREES}(k|kelvin)": Unit("K", 1, -273.15),
    },
)
RAIN = Quantity(
    "millimetres a day",
    {
        "mm|millimet(re|er)s?|kgm2|lm2": Unit("mm", adds_up=True),
        "in|inch|inches": Unit("inches", 25.4, adds_up=True),
        "cm": Unit("cm", 10, adds_up=True),
        "m|met(re|er)s?": Unit("m", 1000, adds_up=True),
    },
)
SPEED = Quantity(
    "metres a second",
    {
        "ms1?|mps|msec|met(re|er)s?(per)?second": Unit("m/s"),
        "kmhr?1?|kph|kmph": Unit("km/h", 1 / 3.6),
        "mph|mih|miles?(per)?hour": Unit("mph", 0.44704),
        "kn|kts?|knots?": Unit("knots", 0.514444),
        "km(per)?d(ay)?1?": Unit("km/day", 1 / 86.4),
        "mi(les)?(per)?day": Unit("miles/day", 0.44704 / 24),
    },
)
PRESSURE = Quantity(
    "hectopascals",
    {
        "hpa|mb|mbar|millibars?|hectopascals?": Unit("hPa"),
        "kpa": Unit("kPa", 10),
        "pa": Unit("Pa", 0.01),
        "inhg|in": Unit("inHg", 33.8639),
        "mmhg": Unit("mmHg", 1.33322),
    },
)
COVER = Quantity(
    "a fraction from 0 to 1",
    {
        "fraction|1|01": Unit("fraction"),
        "percent|pct": Unit("%", 0.01),
        "o[ck]tas?|o[ck]tants|eighths": Unit("oktas", 1 / 8),
    },
)
SUNSHINE = Quantity(
    "megajoules a square metre and day",
    {
        f"mj{_A_SQUARE_METRE}": Unit("MJ/m2", adds_up=True),
        f"w(atts?)?{_A_SQUARE_METRE}": Unit("W/m2", 0.0864),
        f"kw{_A_SQUARE_METRE}": Unit("kW/m2", 86.4),
        f"kwhr?{_A_SQUARE_METRE}": Unit("kWh/m2", 3.6, adds_up=True),
        f"whr?{_A_SQUARE_METRE}": Unit("Wh/m2", 0.0036, adds_up=True),
        f"kj{_A_SQUARE_METRE}": Unit("kJ/m2", 1e-3, adds_up=True),
        "jm2?": Unit("J/m2", 1e-6, adds_up=True),
        "jcm2?": Unit("J/cm2", 0.01, adds_up=True),
        "ly|langleys?|calcm2?": Unit("langleys", 0.04184, adds_up=True),
    },
)
QUANTITIES = {
    "tmin_c": TEMPERATURE,
    "tmax_c": TEMPERATURE,
    "tmean_c": TEMPERATURE,
    "precip_mm": RAIN,
    "wind_u": SPEED,
    "wind_v": SPEED,
    "wind_speed_ms": SPEED,
    "pressure_hpa": PRESSURE,
    "cloud_cover": COVER,
    "solar_mj_m2": SUNSHINE,
}
