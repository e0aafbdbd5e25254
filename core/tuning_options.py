"""When a model is tuned and how, and why a round may end early."""

from typing import Annotated, Literal

from pydantic import Field

from .options import Options


class CannotTune(Exception):
    """An ordinary end of a round, with the reason to report."""


class RoundOptions(Options):
    depth: Literal["auto", "head", "last_stage", "whole"] = "auto"
    """What is trained. "auto" goes as deep as the device and `budget_s` allow."""
    budget_s: float = Field(480, ge=10, le=7 * 86400)
    """The time that a round on images or text plans for, with the whole CPU."""
    cpu_share: Literal["auto"] | Annotated[float, Field(ge=0.05, le=1)] = "auto"
    """The most that a round takes of all cores. "auto" is half, or all that is idle for a round that was asked for."""
    negatives: Literal["strengthened", "generalized", "uniform"] = "strengthened"
    """Leaf-mates with another label, or any leaf-mates. "uniform" draws whole triplets without the forest."""
    loss: Literal["hinge", "published"] = "hinge"
    """The published loss has no hinge, and so no margin."""
    margin: float = Field(0.5, gt=0, le=4)
    """Of the hinge, in squared distance between embeddings of length 1."""
    augment: bool = False
    """Train the trunk on random crops and mirror images. Frozen stages then cannot be cached."""
    scales: list[Annotated[int, Field(ge=64, le=768)]] = Field([], max_length=4)
    """Embed each image at these sizes, in pixels, and take the mean. By default, at the backbone's own size."""
    class_floor: float = Field(0.7, ge=0, le=1)
    """The share of its held-out recall that each class must keep."""
    approval: Literal["auto", "manual"] = "auto"
    """With "manual", a candidate that passes the gate waits until someone approves it."""


class TuningOptions(RoundOptions):
    auto: bool = True
    """Tune without being asked."""
    interval_s: float = Field(600, ge=1)
    """The least time between automatic rounds, and before the first. It doubles with each rejection."""
    min_new_samples: int = Field(200, ge=1)
    """An automatic round waits for this many new samples, and for a quarter as many as are remembered."""


class TuneRequest(RoundOptions):
    """For one round. What it leaves out comes from the model's `tuning`."""

    backbone: str | None = Field(None, min_length=1, max_length=256)
    """Try another backbone than the serving one."""
    force: bool = False
    """Override the gate's verdict, as when moving to a faster backbone that is less accurate."""


class RollbackRequest(Options):
    generation: int | None = Field(None, ge=0, strict=True)
    """Whose backbone to go back to. By default, the one that the serving backbone replaced."""
