"""Take a column's title apart into its name and its unit."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# What brackets hold besides units: a statistic, a sensor's number, or its height or depth.
_QUALIFIER = re.compile(
    r"min(imum)?|max(imum)?|mean|avg|average|sum|tot(al)?|smp|std|daily|hourly|\d+"
    r"|(?!0[.,]1 ?mm)(at )?-?\d[\d.,]*( ?(-|to) ?[\d.,]+)? ?(mm|cm|m|in|inch|inches|ft)",
    re.IGNORECASE,
)
_LONGEST_NAME = 60  # letters


@dataclass(frozen=True)
class Title:
    """A column's title. What a row of units or a header block adds is appended in brackets."""

    text: str

    @cached_property
    def unit(self) -> str:
        """The unit in brackets, as it is written; or nothing."""
        found = [text.strip() for text in _BRACKETS.findall(self.text)]
        # A colon marks a serial number or the like.
        units = [text for text in found if text and not (_is_qualifier(text) or ":" in text)]
        return units[-1] if units else ""

    @cached_property
    def words(self) -> tuple[str, ...]:
        """In lower case and without the unit in brackets: `AirTemp (max) [C]` has air, temp, max."""
        words = _words(_BRACKETS.sub(" ", self.text))
        for text in filter(_is_qualifier, _BRACKETS.findall(self.text)):
            words += [word for word in _words(text) if word not in words]
        return tuple(words)

    @cached_property
    def name(self) -> str:
        """The words run together, so that spacing and letter case do not matter."""
        return "".join(self.words)

    def is_named(self, pattern: str) -> bool:
        """Whether the whole name fits a regular expression."""
        return len(self.name) <= _LONGEST_NAME and bool(re.fullmatch(pattern, self.name))

    def splits(self) -> Iterator[tuple[str, str]]:
        """Pairs of a name and a unit: no unit, then each that the name may hold, as `Rain_mm_Tot`."""
        if len(self.name) > _LONGEST_NAME:
            return
        yield self.name, ""
        word_ends = list(accumulate(map(len, self.words)))
        for length in range(1, len(self.name)):
            for stop in reversed([end for end in word_ends if end > length]):
                start = stop - length
                yield self.name[:start] + self.name[stop:], self.name[start:stop]


def squeezed(text: str) -> str:
    """Only the letters and digits, in lower case: `W/m²` and `W m-2` both become `wm2`."""
    return "".join(_words(text))


def _is_qualifier(text: str) -> bool:
    return bool(_QUALIFIER.fullmatch(text.strip()))


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text.replace("%", " percent "))
    unaccented = "".join(letter for letter in plain if not unicodedata.combining(letter))
    return [word.lower() for word in _WORD.findall(unaccented)]
