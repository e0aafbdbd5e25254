"""The parameters that all estimators take, as their docstrings list them."""

import inspect
import textwrap
from typing import TypeVar

from liveforest.forest_options import ForestOptions

C = TypeVar("C", bound=type)
N_JOBS = "Threads for learning a batch; -1 is one for each core. The result is the same for any number."
SEED = "Of all random draws. None takes a new one each time."


def with_parameters(estimator: C) -> C:
    """Put the options' own descriptions in place of the line "{parameters}", so that each is written once."""
    meanings = {name: field.description for name, field in ForestOptions.model_fields.items()}
    meanings |= {"n_jobs": N_JOBS, "seed": SEED}
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(estimator).parameters.items():
        lines += [f"{name} : default={parameter.default!r}", textwrap.indent(str(meanings[name]), "    ")]
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace("{parameters}", "\n".join(lines))
    return estimator
