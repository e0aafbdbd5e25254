"""A model's name and settings."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, field_validator

from .errors import InvalidInput
from .forest_options import ForestOptions
from .limits import MAX_CLASSES, MAX_FEATURES, MAX_LABELS, MAX_NAME_LENGTH, MAX_REGIONS, MAX_RESOLUTION, MAX_TEXT_LENGTH
from .options import Options
from .tuning_options import TuningOptions

Crop = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the width and the height
Embedding = Literal["compact", "stages", "output"]
Probability = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_LENGTH)]
ColumnType = Literal["number", "category", "date", "text", "ignored"]
InputKind = Literal["features", "image", "text", "mixed"]
TaskName = Literal["classification", "regression", "multilabel", "inspection"]
FEATURES, MIXED = "features", "mixed"  # The other inputs are types of part.
# These are stated with the settings, but kept and forgotten with what is learnt.
IN_SCHEMA = {"columns", "formats", "label_column"}
PINS = {"weights", "text_weights"}
INSPECTION, FOR_INSPECTION = "inspection", ("false_alarms", "resolution", "ignore")


def _is_unset(given: object) -> bool:
    return given is None


class Abstain(Options):
    max_error: float | None = Field(None, gt=0, lt=1, exclude_if=_is_unset)
    """The share of its answers that may be wrong. The model passes the rest to a person, and has some audited."""
    tolerance: float | None = Field(None, gt=0, allow_inf_nan=False, exclude_if=_is_unset)
    """For a number: the widest interval with which it answers. For `max_error`, a value further off is wrong."""
    below: Probability = 0
    """The least probability at which a prediction gives a label."""
    classes: dict[Name, Probability] = Field({}, max_length=MAX_CLASSES)
    """Classes that have their own."""
    novelty: Probability | None = Field(None, exclude_if=_is_unset)
    """The novelty above which it gives no label. At 0.5 it turns away about one in twenty of the usual samples."""

    def threshold(self, label: str) -> float:
        return self.classes.get(label, self.below)


class Weights(Options):
    revision: str | None = Field(None, pattern="^[0-9a-f]{40}$")
    """The commit on the hub. A folder has none."""
    fingerprint: str = Field(pattern="^[0-9a-f]{16}$")
    """The start of the SHA-256 of the weights' file."""


class ModelSpec(Options):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"input": "image", "backbone": "resnet18.a1_in1k", "tuning": {"auto": True}},
                {"input": "features", "forest": {"n_trees": 50, "memory_mb": 64}},
            ]
        }
    )

    input: InputKind | None = None
    """What each sample must have: by default, what the first has. "mixed" asks for no one part, as a second does."""
    backbone: str | None = Field(None, min_length=1, max_length=256)
    """A timm or Hugging Face vision model that the server allows or, if the input is text, a sentence encoder."""
    text_backbone: str | None = Field(None, min_length=1, max_length=256)
    """The sentence encoder for text, also where that is one part of a mixed sample."""
    weights: Weights | None = None
    """The backbone's, as the first sample met them. Other weights are refused. A request cannot set this."""
    text_weights: Weights | None = None
    """The same for `text_backbone`."""
    embedding: Embedding = "compact"
    """"stages" pools several of the backbone's, and "compact" narrows that. "output" is the backbone's own."""
    forest: ForestOptions = ForestOptions()
    tuning: TuningOptions = TuningOptions()
    crop: Crop | None = None
    """The part of each image to use: left, top, right and bottom, as shares of its width and height."""
    abstain: Abstain | None = None
    task: TaskName | None = None
    """If left out: classes, or "multilabel" if the first label is a list. It is fixed once there are samples."""
    classes: dict[ClassName, Annotated[str, Field(max_length=2000)]] | None = Field(None, max_length=MAX_CLASSES)
    """To guess from until there are labels: their names, or an object with a description of each. They are added."""
    thresholds: dict[Name, Probability] | None = Field(None, max_length=MAX_LABELS)
    """The probability from which a class is given. For several labels, the model chooses those that are left out."""
    min_recall: dict[Name, Annotated[float, Field(gt=0, lt=1)]] | None = Field(None, max_length=MAX_LABELS)
    """The share of a class's samples that must get it. The model keeps a threshold for that."""
    false_alarms: float | None = Field(None, ge=0.005, le=0.5)
    """For inspection: the share of the good parts that may be called defects. By default 0.02."""
    resolution: int | None = Field(None, ge=112, le=MAX_RESOLUTION)
    """For inspection: the pixels a side at which an image is seen and kept. By default 448."""
    ignore: list[Crop] | None = Field(None, max_length=MAX_REGIONS)
    """For inspection: the regions to leave out, each given as `crop` is."""
    columns: dict[Name, ColumnType] = Field({}, max_length=2 * MAX_FEATURES)
    """The types of named features. Those that are left out are proposed from their first data."""
    formats: dict[str, dict[str, str]] | None = Field(None, max_length=2 * MAX_FEATURES)
    """By column, for cells with two meanings: the `decimal` mark, "." or ",", and if "day" or "month" is `first`."""
    label_column: Name | None = None
    """The column of a table that the model was last taught from."""

    @field_validator("classes", mode="before", json_schema_input_type=list[str] | dict[str, str] | None)
    @classmethod
    def _with_descriptions(cls, given: Any) -> Any:
        is_listed = isinstance(given, list) and all(isinstance(each, str) for each in given)
        return dict.fromkeys(given, "") if is_listed and cls is ModelSpec else given

    @field_validator("crop")
    @classmethod
    def _check_crop(cls, crop: Crop | None) -> Crop | None:
        if crop and not (0 <= crop[0] < crop[2] <= 1 and 0 <= crop[1] < crop[3] <= 1):
            raise ValueError("give left, top, right and bottom as shares from 0 to 1, such as [0.25, 0, 0.75, 1]")
        return crop

    @field_validator("ignore")
    @classmethod
    def _check_ignored(cls, regions: list[Crop] | None) -> list[Crop] | None:
        for region in regions or ():
            cls._check_crop(region)
        return regions

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Self:
        """A model that was stored without `embedding` or `forest.ridge` has what there was before them."""
        if not fields.get("input"):
            return cls.parse(fields)
        return cls.parse({"embedding": "output", **fields, "forest": {"ridge": False, **fields.get("forest", {})}})

    def as_document(self) -> dict[str, Any]:
        """In full, so that a later release's defaults cannot change the model."""
        optional = (
            "crop",
            "abstain",
            "task",
            "classes",
            "thresholds",
            "min_recall",
            "text_backbone",
            *PINS,
            *FOR_INSPECTION,
        )
        unused = {name for name in optional if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=unused | IN_SCHEMA)

    @property
    def has_trunk(self) -> bool:
        """Whether a pretrained network embeds some part of its samples."""
        return self.input not in (None, FEATURES)

    @property
    def max_error(self) -> float | None:
        return self.abstain.max_error if self.abstain else None

    @property
    def has_rules(self) -> bool:
        """Whether an answer must be weighed before it is served."""
        return bool(self.min_recall or (self.abstain and (self.abstain.max_error or self.abstain.tolerance)))

    def for_some_tasks(self) -> list[str]:
        """Of the settings that not every task takes, those that are set."""
        abstain = {
            f"abstain.{name}": value for name, value in self.abstain or () if name not in ("novelty", "max_error")
        }
        own = {name: getattr(self, name) for name in ("classes", "thresholds", "min_recall", *FOR_INSPECTION)}
        return [name for name, value in (own | abstain).items() if value]


_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME_LENGTH - 1}}}")


def check_name(name: str) -> str:
    """A model's name goes into URLs and Redis keys as it is."""
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"the model name {name[:80]!r} is not allowed. Use up to {MAX_NAME_LENGTH} ASCII letters, digits, "
            "dots, dashes and underscores, starting with a letter or a digit."
        )
    return name


def check_input(name: str, input: str | None, given: Collection[str]) -> None:
    """Of the types of a sample's parts, one must be the model's own."""
    if input not in (None, MIXED, *given):
        both = "" if len(given) > 1 else f', or create a model with input "{MIXED}"'
        raise InvalidInput(f"model {name!r} takes {input}, not {' and '.join(given)}. Send {input}{both}.")
