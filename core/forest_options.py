"""The options of a forest, shared by the estimators and the service."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from .limits import MAX_WEIGHT
from .options import Options


class ForestOptions(Options):
    """An option left as None takes its value from the preset."""

    n_trees: int = Field(100, ge=1, le=1000)
    """More trees are slower, and a little more accurate."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Of all random draws."""
    memory_mb: float = Field(256, ge=1, le=65536)
    """Limit on the remembered samples and the trees together, in millions of bytes."""
    class_weight: Any = Field(None, examples=[{"defect": 5}])
    """A factor on each class's probability, by label, or "balanced"."""
    preset: Literal["default", "saffari"] = "default"
    """Fills in the options that are left unset. "saffari" is the algorithm as published in 2009."""
    min_samples: float | None = Field(None, ge=0)
    """Alpha: a leaf splits once it has seen more samples than this, counted with their Poisson draws."""
    min_gain: float | None = Field(None, ge=0)
    """Beta: the least gain of a split."""
    poisson_rate: float | None = Field(None, ge=0.1, le=10)
    """Lambda: how often a tree takes a sample, on average."""
    discard_rate: float | None = Field(None, ge=0, le=1)
    """Gamma: use the published discard rule in place of ours. 0 never discards."""
    criterion: Literal["gini", "entropy"] | None = None
    """The measure of a split's gain."""
    tests: Literal["mixed", "feature", "hyperplane", "svm"] | None = None
    """The kind of test in a split. "feature" is split F of Ryu, Kwon, Yang and Lim, and "svm" their split S."""
    n_tests: int | None = Field(None, ge=1, le=4096)
    """Random tests drawn for a split; by default two more than the root of the number of features, or 3 SVMs."""
    hyperplane_features: int = Field(2, ge=2, le=64)
    """Features in one hyperplane test."""
    svm_features: int = Field(24, ge=2, le=128)
    """Features drawn for one SVM."""
    balanced_splits: bool = False
    """Put each threshold at the median of its node's samples."""
    ridge: bool | None = None
    """Blend the trees with kernel ridge regression, and calibrate the result. False answers with the trees' votes."""

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Self:
        """A forest that was stored without the option `ridge` has none."""
        return cls.parse({"ridge": False, **fields})

    @field_validator("class_weight")
    @classmethod
    def _check_class_weight(cls, given: Any) -> Any:
        if given is None or (isinstance(given, str) and given == "balanced"):
            return given
        try:
            if all(0 <= weight <= MAX_WEIGHT for weight in given.values()):
                return {label: float(weight) for label, weight in given.items()}
        except (AttributeError, TypeError):
            pass
        raise ValueError(f'give "balanced", or a weight from 0 to {MAX_WEIGHT:,} for each label')
