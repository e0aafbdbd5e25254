"""The exceptions that liveforest raises, organised by what the caller does next."""


class LiveForestError(Exception):
    """Base of all below. Raised as itself when trying again would not help."""


class InvalidInput(LiveForestError, ValueError):
    """Correct the input. The message names the field and the fix."""


class TooLarge(InvalidInput):
    """Send less at a time."""


class NotFound(LiveForestError):
    """Correct the name, or create the model."""


class Conflict(LiveForestError):
    """The request is well formed, but the model was created with other settings."""


class Unauthorized(LiveForestError):
    """Send the API key."""


class Forbidden(Unauthorized):
    """The key is valid, but not for this. Use one with the scope and the model."""


class Unavailable(LiveForestError):
    """Try again later."""


class Busy(Unavailable):
    """Slow down: a queue or the store is full, or the rate limit is reached. Nothing was stored."""


class DamagedFile(LiveForestError, ValueError):
    """A stored file is cut short, altered, or written by a newer release."""


# The service answers with these statuses, and the client raises the same types again.
STATUSES: dict[type[LiveForestError], int] = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    InvalidInput: 422,
    Busy: 429,
    Unavailable: 503,
}
