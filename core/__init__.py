"""liveforest: a classifier that learns while it serves."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from liveforest.clients import Client

__all__ = ["open"]


def open(folder: str | os.PathLike[str], **settings: Any) -> "Client":
    """A `Client` whose service runs in this process, with no port. Close it, or use it in a `with` block.

    Parameters
    ----------
    folder
        The embedded store's, which is made if need be. `liveforest serve --data FOLDER` serves the same models.
    settings
        Any of the service's, such as `backbone` or `device`, over those of the environment.

    Examples
    --------
    >>> import liveforest
    >>> with liveforest.open("data") as live:
    ...     n_pushed = live.push("sizes", [[1], [9]] * 5, ["small", "large"] * 5, wait=True)
    ...     live.predict("sizes", [8])["label"]
    'large'
    """
    from liveforest.clients.local import LocalClient

    return LocalClient(folder, settings)
