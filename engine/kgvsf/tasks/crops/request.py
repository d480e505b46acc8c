"""The requests of crop map, embeddings and field regression."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kgvsf.request.fields import File, Layer, Text, Widget
from kgvsf.request.period import PeriodRequest
from kgvsf.request.presentation import PARCEL_OUTPUTS, REPORTS, UNDER_MAIN, About, Output

MAX_SEASON_DAYS = 730
Labels = Annotated[
    Layer,
    Widget("features", help="points or polygons, each with its class in the class field"),
    Widget(
        "raster",
        name="LABEL_RASTER",
        label="Or labels as a raster",
        help="a raster of class codes, with 0 for unlabelled",
        is_advanced=True,
    ),
]


class SeasonRequest(PeriodRequest):
    """What the tasks that describe each pixel by one season share."""

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if (self.end - self.start).days > MAX_SEASON_DAYS:
            raise ValueError(f"a season lasts at most {MAX_SEASON_DAYS} days. Map one at a time")
        return self


class CropMap(SeasonRequest):
    """A crop map of one season, from a few labels."""

    task = "crop-map"
    about = About(
        title="Crop map",
        group="Crops and soil",
        tags=("classification", "land cover", "clusters", "hectares", "labels"),
        page="crop-map.md",
        help="A crop map of one season from a few labelled points or fields. With no labels it "
        "learns from the Cropland Data Layer in the US, and returns clusters elsewhere.",
        example="put five points in each crop, choose their layer and its class field, set the season "
        "to March to October, and run. Then label the suggested points and run again.",
    )
    up_front = ("labels", "label_field")
    parcel_cell_km = 5
    outputs = {
        "output": Output(None, "raster", "Crop map"),
        "confidence": Output(".confidence.tif", "raster", "Confidence", level=UNDER_MAIN),
        "classifier": Output(".classifier", "file", "Classifier"),
        "table": Output(".csv", "table", "Hectares"),
        "label_next": Output(".label-next.gpkg", "vector", "Where to label next"),
        "sample": Output(".sample.gpkg", "vector", "Validation sample"),
        **REPORTS,
        **PARCEL_OUTPUTS,
    }

    labels: Labels | None = Field(
        None,
        title="Labelled points or polygons",
        description="labelled points or polygons, or a raster of classes",
    )
    label_field: Annotated[Text, Widget("attribute", layer="labels")] | None = Field(
        None, title="Class field", description="the attribute that holds the class"
    )
    classifier: File | None = Field(
        None,
        title="Or a saved classifier",
        description="the .classifier file of an earlier map, in place of labels",
    )
    clusters: int = Field(
        8,
        ge=2,
        le=40,
        title="Clusters, if there are no labels",
        description="how many clusters to find, if there are no labels",
    )
    sample_size: int = Field(
        0,
        ge=0,
        le=10_000,
        title="Draw a validation sample of this many points",
        description="draw a validation sample of about this many points",
    )
    validation: Layer | None = Field(
        None,
        title="Validation sample, filled in",
        description="the validation sample of an earlier run, with its attribute 'reference' filled in",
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
    about = About(
        title="Embeddings",
        group="Crops and soil",
        tags=("features", "foundation model", "machine learning", "spear"),
        page="crop-map.md#embeddings",
        help="A season of imagery as SPEAR-NeXT's or KG-VSF's embeddings, with a colour preview.",
        example="embed March to October and give the bands to a classifier of your own.",
    )
    up_front = ("network",)
    outputs = {
        "output": Output(None, "raster", "Embeddings"),
        "preview": Output(".preview.tif", "raster", "Preview"),
        **REPORTS,
    }

    network: Literal["spear", "kgvsf"] = Field(
        "spear",
        title="Network",
        description="spear describes each pixel, kgvsf patches of 8 x 8 pixels",
    )

    @property
    def networks(self) -> tuple[str, ...]:
        return (self.network,)


class FieldRegression(SeasonRequest):
    """Learn a number or a date by parcel, such as yield, from your records."""

    task = "field-regression"
    about = About(
        title="Field regression",
        group="Crops and soil",
        tags=("yield", "sowing", "parcels", "prediction"),
        page="crop-map.md#field-regression",
        help="Learns a number or a date by parcel, such as yield or sowing, from your records and "
        "the season's imagery, and states its error on parcels that it held out.",
        example="choose a layer in which thirty fields have a yield, and get the rest. The area may "
        "be left empty.",
    )
    outputs = {
        "output": Output(None, "raster", "Field regression"),
        "predictions": Output(".predictions.gpkg", "vector", "Predictions"),
        **REPORTS,
    }

    records: Layer = Field(
        title="Parcels",
        description="parcels with your records; those with no value get a prediction",
    )
    value_field: Annotated[Text, Widget("attribute", layer="records")] = Field(
        title="Field with the number or date",
        description="the attribute that holds the number or the date",
    )

    @property
    def networks(self) -> tuple[str, ...]:
        return ("spear",)

    @property
    def default_area(self) -> Layer:
        return self.records
