"""The requests of crop map, embeddings and field regression."""

from typing import Literal, Self

from pydantic import Field, model_validator

from kgvsf.request import (
    PARCEL_OUTPUTS,
    REPORTS,
    File,
    Layer,
    Output,
    PeriodRequest,
    Text,
)

MAX_SEASON_DAYS = 730


class SeasonRequest(PeriodRequest):
    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if (self.end - self.start).days > MAX_SEASON_DAYS:
            raise ValueError(f"a season lasts at most {MAX_SEASON_DAYS} days. Map one at a time")
        return self


class CropMap(SeasonRequest):
    """A crop map of one season, from a few labels."""

    task = "crop-map"
    parcel_cell_km = 5
    outputs = {
        "output": Output(None, "raster", "Crop map"),
        "confidence": Output(".confidence.tif", "raster", "Confidence"),
        "classifier": Output(".classifier", "file", "Classifier"),
        "table": Output(".csv", "table", "Hectares"),
        "label_next": Output(".label-next.gpkg", "vector", "Where to label next"),
        "sample": Output(".sample.gpkg", "vector", "Validation sample"),
        **REPORTS,
        **PARCEL_OUTPUTS,
    }

    labels: Layer | None = Field(
        None, description="labelled points or polygons, or a raster of classes"
    )
    label_field: Text | None = Field(None, description="the attribute that holds the class")
    classifier: File | None = Field(
        None, description="the .classifier file of an earlier map, in place of labels"
    )
    clusters: int = Field(8, ge=2, le=40, description="how many, if there are no labels")
    sample_size: int = Field(
        0, ge=0, le=10_000, description="draw a validation sample of about this many points"
    )
    validation: Layer | None = Field(
        None, description="that sample, with its attribute 'reference' filled in"
    )

    @property
    def networks(self) -> tuple[str, ...]:
        return ("kgvsf", "spear")

    @property
    def can_split(self) -> bool:
        """One classifier must serve all parcels, so a map that is still to learn is one job."""
        return self.classifier is not None

    def writes(self, role: str) -> bool:
        # With no labels, catalogue imagery of the US is learnt from the Cropland Data Layer.
        may_train = bool(self.labels) or (self.is_remote and not self.classifier)
        optional = {
            "classifier": may_train,
            "label_next": may_train or bool(self.classifier),
            "sample": self.sample_size > 0,
        }
        return optional.get(role, super().writes(role))

    def _idle_reasons(self) -> dict[str, str]:
        reasons = super()._idle_reasons()
        if self.labels:
            reasons["clusters"] = "the labels give the classes"
        else:
            reasons["label_field"] = "there are no labels"
        if self.classifier:
            reasons["clusters"] = "the classifier gives the classes"
        return reasons

    def _can_share_work(self) -> bool:
        return True  # the chips of one area, too

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.labels and self.classifier:
            raise ValueError("give labels or a classifier, not both")
        if self.model and self.classifier:
            raise ValueError("a saved classifier brings its own networks. Leave model empty")
        return self


class Embeddings(SeasonRequest):
    """A network's embeddings of one season."""

    task = "embeddings"
    outputs = {
        "output": Output(None, "raster", "Embeddings"),
        "preview": Output(".preview.tif", "raster", "Preview"),
        **REPORTS,
    }

    network: Literal["spear", "kgvsf"] = Field("spear", description="spear or kgvsf")

    @property
    def networks(self) -> tuple[str, ...]:
        return (self.network,)


class FieldRegression(SeasonRequest):
    """Learn a number or a date by parcel, such as yield, from your records."""

    task = "field-regression"
    outputs = {
        "output": Output(None, "raster", "Field regression"),
        "predictions": Output(".predictions.gpkg", "vector", "Predictions"),
        **REPORTS,
    }

    records: Layer = Field(description="parcels; those with no value get a prediction")
    value_field: Text = Field(description="the attribute that holds the number or the date")

    @property
    def networks(self) -> tuple[str, ...]:
        return ("spear",)
