"""Settles each scene's scale and offset, for folders, cubes and catalogues alike.

A scene is judged when its bands are first read. What its product declares comes first, then what
the user states, then what its files suggest; and the pixels must agree with the outcome.
"""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.sensors import ESA_OFFSET
from kgvsf.data.windows import Window, middle, window_shape
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.imagery import offsets
from kgvsf.sources.imagery.encoding import COUNT, Encoding
from kgvsf.sources.imagery.offsets import DatedSample
from kgvsf.sources.imagery.physics import Sample, Sign
from kgvsf.sources.imagery.scales import check_scale
from kgvsf.sources.imagery.settings import ImagerySettings

SAMPLE_SIDE = 192  # pixels
SAMPLED_A_SIDE = 48
NEIGHBOURS = 2  # on each side
CONTEXT_SCENES = 8  # of each era, sampled beside those that are asked for
SCENES_A_READ = 32
HIGHEST_REFLECTANCE = 2.5  # floats that lie under it are not counts
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class SceneFormat:
    """How one scene is stored, as far as its names and metadata tell."""

    day: int
    encodings: Mapping[str, Encoding]  # by band, without ESA's offset unless a file packs it
    esa_offset: int | None  # None if they leave it open
    is_declared: bool = False  # by its product or catalogue, and not merely usual


class Stored(NamedTuple):
    """One scene's numbers in a window, each (y, x)."""

    bands: Mapping[str, NDArray[Any]]
    sky: NDArray[np.uint8]
    scl: NDArray[np.uint8] | None

    def at(self, pixels: Window | NDArray[np.bool_]) -> "Stored":
        """A copy of those pixels only, each array as (pixel,)."""
        bands = {band: values[pixels].flatten() for band, values in self.bands.items()}
        scl = None if self.scl is None else self.scl[pixels].flatten()
        return Stored(bands, self.sky[pixels].flatten(), scl)


class _Claim(NamedTuple):
    offset: int | None
    source: Literal["product", "user", "files"]


class Radiometry(Generic[Key]):
    """`read` gives the scenes that have pixels in a window; `describe` tells of one.

    Until `compare_with` is called, only what a job reads anyway is sampled.
    """

    def __init__(
        self,
        describe: Callable[[Key], SceneFormat],
        read: Callable[[Sequence[Key], Window], Mapping[Key, Stored]],
        settings: ImagerySettings,
        progress: Progress,
    ) -> None:
        self._describe = describe
        self._read = read
        self._settings = settings
        self._progress = progress
        self._centre: Window | None = None
        self._others: Sequence[Key] = ()
        self._sampled: set[Key] = set()
        self._samples: dict[Key, DatedSample] = {}
        self._claims: dict[Key, _Claim] = {}
        self._scaled: dict[Key, dict[str, Encoding]] = {}
        self._settled: dict[Key, dict[str, Encoding]] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def compare_with(self, others: Sequence[Key], area: Window) -> None:
        """Lets it sample the middle of `area`, in any of these scenes, which are in time order."""
        self._centre = middle(area, SAMPLE_SIDE)
        self._others = others

    def encodings(self, scenes: Sequence[Key], window: Window) -> list[Mapping[str, Encoding]]:
        """Each scene's, by band, for reading it in `window`. Raises what cannot be settled."""
        with self._lock:
            if new := [scene for scene in dict.fromkeys(scenes) if scene not in self._settled]:
                if self._centre:
                    self._sample_centre([*new, *self._context(new)])
                self._sample(new, window)
                self._settle([scene for scene in new if scene in self._samples])
        # A scene that is left has no data in this window, so any encoding will do.
        return [self._settled.get(scene) or self._describe(scene).encodings for scene in scenes]

    def _context(self, asked: Sequence[Key]) -> list[Key]:
        """The scenes next to those asked for, and some from all over each era."""
        wanted = set(asked)
        at = [position for position, scene in enumerate(self._others) if scene in wanted] or [0]
        before = self._others[: at[0]][-NEIGHBOURS:]
        after = self._others[at[-1] + 1 :][:NEIGHBOURS]
        context = [*before, *after]
        for recent in (False, True):
            era = [s for s in self._others if offsets.is_recent(self._describe(s).day) == recent]
            context += era[:: len(era) // CONTEXT_SCENES + 1]
        return context

    def _sample_centre(self, scenes: Sequence[Key]) -> None:
        if self._centre:
            self._sample([scene for scene in scenes if scene not in self._sampled], self._centre)
            self._sampled.update(scenes)

    def _sample(self, scenes: Sequence[Key], window: Window) -> None:
        scenes = [scene for scene in dict.fromkeys(scenes) if scene not in self._samples]
        rows, columns = (slice(None, None, -(-n // SAMPLED_A_SIDE)) for n in window_shape(window))
        for start in range(0, len(scenes), SCENES_A_READ):
            for scene, stored in self._read(scenes[start : start + SCENES_A_READ], window).items():
                self._add(scene, window, stored.at((rows, columns)))
                if scene not in self._samples:  # a sliver of a swath may lie between samples
                    band, values = next(iter(stored.bands.items()))
                    has_data = ~self._describe(scene).encodings[band].lacks_data(values)
                    if has_data.any():
                        self._add(scene, None, stored.at(has_data))

    def _add(self, scene: Key, window: Window | None, stored: Stored) -> None:
        scene_format = self._describe(scene)
        encodings, claim = _as_claimed(scene_format, stored, self._settings)
        counts = {band: encodings[band].unclipped(v) for band, v in stored.bands.items()}
        sample = Sample(counts, stored.sky, stored.scl)
        if np.isfinite(sample.darkest).any():
            self._samples[scene] = DatedSample(scene_format.day, window, sample)
            self._scaled[scene] = encodings
            self._claims[scene] = claim

    def _settle(self, scenes: Sequence[Key]) -> None:
        self._check_scale()
        found = self._offsets()
        if any(found[scene] is None for scene in scenes):
            self._sample_centre(self._others)
            found = self._offsets()
        if open_scenes := [scene for scene in scenes if found[scene] is None]:
            raise InputError(
                f"Cannot tell whether the imagery of {self._dates(open_scenes)} carries the offset "
                "of 1000 that ESA has added since 2022: it shows no dark ground. Set offset to "
                "1000 if the values are as ESA delivered them, or to 0."
            )
        self._check_not_negative(found)
        for scene in scenes:
            self._settled[scene] = {
                band: replace(encoding, offset=encoding.offset + (found[scene] or 0))
                for band, encoding in self._scaled[scene].items()
            }
        self._tell(scenes, found)

    def _offsets(self) -> dict[Key, int | None]:
        """ESA's offset in every scene sampled so far; None where nothing tells."""
        ordered = sorted(self._samples, key=lambda scene: self._samples[scene].day)
        all_signs = offsets.signs_of([self._samples[scene] for scene in ordered])
        sign_of = dict(zip(ordered, all_signs, strict=True))
        found: dict[Key, int | None] = {}
        for claim in dict.fromkeys(self._claims[scene] for scene in ordered):
            scenes = [scene for scene in ordered if self._claims[scene] == claim]
            series = [self._samples[scene] for scene in scenes]
            signs = [sign_of[scene] for scene in scenes]
            if self._holds(claim, scenes, signs):
                found |= dict.fromkeys(scenes, claim.offset)
            else:
                expected = None if claim.offset is None else ESA_OFFSET
                for at, scene in enumerate(scenes):
                    found[scene] = offsets.offset_of(at, series, signs, expected)
        return found

    def _holds(self, claim: _Claim, scenes: Sequence[Key], signs: Sequence[Sign]) -> bool:
        """Whether it stands for all these scenes. If not, their pixels decide one by one."""
        if claim.offset is None or claim == (ESA_OFFSET, "user"):
            return False
        series = [self._samples[scene] for scene in scenes]
        if claim.offset:
            return not any(dated.sample.is_negative_less(ESA_OFFSET) for dated in series)
        proven = [scene for scene, sign in zip(scenes, signs, strict=True) if sign == Sign.PRESENT]
        if claim.source == "product":
            is_wrong = len(proven) >= max(offsets.PROVING_SCENES, signs.count(Sign.ABSENT))
        else:
            is_wrong = offsets.is_proven(series, signs)
            is_wrong |= claim.source == "files" and offsets.is_likely(series, signs)
        if not is_wrong:
            if proven and claim.source != "product":
                self._progress.warn(
                    f"The imagery of {self._dates(proven)} is about 1000 too bright. If that is "
                    "not thin cloud but ESA's offset, set offset to 1000."
                )
            return True
        if self._settings.offset == ESA_OFFSET:
            return False
        likely = [scene for scene, sign in zip(scenes, signs, strict=True) if sign == Sign.LIKELY]
        is_doubt = claim.source == "files" and not offsets.is_proven(series, signs)
        shown = [*proven, *likely] if is_doubt else proven
        way_out = "set offset to 0" if is_doubt else "name those dates in exclude"
        raise InputError(
            f"Plants or water are about 1000 too bright on {self._dates(shown)}, so "
            "the imagery still carries ESA's offset. Set offset to 1000: it is taken only from "
            f"the dates that have it. If the cause is haze, {way_out}."
        )

    def _check_not_negative(self, found: Mapping[Key, int | None]) -> None:
        negative = [
            scene
            for scene, dated in self._samples.items()
            if self._claims[scene].source != "product"
            and dated.sample.is_negative_less(found[scene] or 0)
        ]
        if len(negative) >= min(offsets.PROVING_SCENES, len(self._with_ground()) / 2) and negative:
            raise InputError(
                f"The ground has negative reflectance on {self._dates(negative)}, so an offset "
                "was subtracted that it did not have. Leave offset out, or make the imagery again "
                "without subtracting one (in stackstac, with rescale=False)."
            )

    def _check_scale(self) -> None:
        scenes = self._with_ground()
        if scenes:
            encoding = next(iter(self._scaled[scenes[0]].values()))
            check_scale(
                [self._samples[scene] for scene in scenes],
                [self._claims[scene].source == "product" for scene in scenes],
                encoding.scale * encoding.gain,
                is_stated=self._settings.scale is not None,
            )

    def _with_ground(self) -> list[Key]:
        return [scene for scene, seen in self._samples.items() if np.isfinite(seen.sample.floor)]

    def _tell(self, scenes: Sequence[Key], found: Mapping[Key, int | None]) -> None:
        """Logs each way of reading once, and warns where the pixels overruled a claim."""
        ways = {_formula(next(iter(self._settled[scene].values()))) for scene in scenes}
        for formula in sorted(ways - self._told):
            self._progress.info(f"Reading scenes with reflectance = {formula}.")
        self._told |= ways
        lifted = [scene for scene in scenes if found[scene]]
        if 0 < len(lifted) < len(scenes) and self._centre:
            plain = [scene for scene in scenes if not found[scene]]
            self._progress.info(
                f"ESA's offset is taken from {self._dates(lifted)}; not from {self._dates(plain)}."
            )
        spared = [
            scene
            for scene in scenes
            if self._claims[scene].offset
            and not found[scene]
            and self._claims[scene].source != "user"
        ]
        if spared:
            self._progress.warn(
                f"The imagery of {self._dates(spared)} declares an offset of 1000, but its pixels "
                "show that it has none, so none was subtracted."
            )

    def _dates(self, scenes: Sequence[Key]) -> str:
        return offsets.dates_of([self._samples[scene] for scene in scenes])


def _formula(encoding: Encoding) -> str:
    shift = encoding.bias * encoding.scale - encoding.offset * COUNT
    scaled = f"value x {encoding.gain * encoding.scale:.6g}"
    return f"{scaled} {'-' if shift < 0 else '+'} {abs(shift):.6g}" if shift else scaled


def _as_claimed(
    scene_format: SceneFormat, stored: Stored, settings: ImagerySettings
) -> tuple[dict[str, Encoding], _Claim]:
    """The scene's encodings apart from ESA's offset, and what is said of that."""
    encodings = dict(scene_format.encodings)
    claim = _Claim(scene_format.esa_offset, "product" if scene_format.is_declared else "files")
    if all(encoding.declares_esa_offset for encoding in encodings.values()):
        encodings = {band: replace(encoding, bias=0) for band, encoding in encodings.items()}
        claim = _Claim(ESA_OFFSET, "files")
    is_reflectance = _is_reflectance(stored, encodings)
    if is_reflectance:
        encodings = {band: replace(e, scale=1, offset=0) for band, e in encodings.items()}
    if settings.scale:
        encodings = {band: e.with_scale(settings.scale) for band, e in encodings.items()}
    if is_reflectance and claim == (ESA_OFFSET, "product"):
        claim = _Claim(None, "files")  # it is not as the product was delivered any more
    elif (is_reflectance or _is_packed(scene_format)) and claim.offset is None:
        claim = _Claim(0, "files")  # whoever scaled it has usually seen to the offset

    if settings.offset is None:
        return encodings, claim
    # The offset is in stored units, but 1000 beside reflectance itself can only mean ESA's.
    stated = settings.offset * (settings.scale or COUNT) * REFLECTANCE_SCALE
    if settings.offset == ESA_OFFSET and stated > REFLECTANCE_SCALE / 2:
        stated = ESA_OFFSET
    if round(stated) not in (0, ESA_OFFSET):
        encodings = {band: replace(e, offset=stated) for band, e in encodings.items()}
        return encodings, _Claim(0, "user")
    return encodings, claim if claim.source == "product" else _Claim(round(stated), "user")


def _is_packed(scene_format: SceneFormat) -> bool:
    return any(encoding.gain != 1 or encoding.bias for encoding in scene_format.encodings.values())


def _is_reflectance(stored: Stored, encodings: Mapping[str, Encoding]) -> bool:
    """Whether the values, once unpacked, are reflectance itself and not counts."""
    if all(v.dtype.kind != "f" and encodings[band].gain == 1 for band, v in stored.bands.items()):
        return False
    brightest = np.fmax.reduce([encodings[band].unpacked(v) for band, v in stored.bands.items()])
    levels = brightest[brightest > 0]
    return bool(levels.size and np.median(levels) < HIGHEST_REFLECTANCE)
