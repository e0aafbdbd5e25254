"""API keys: what each may do, and the file that holds their hashes."""

import hashlib
import hmac
import json
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pydantic import Field

from liveforest.data.samples.inputs import parse_json
from liveforest.errors import DamagedFile, InvalidInput
from liveforest.files import replacing
from liveforest.options import Options
from liveforest.scopes import Scope
from liveforest.versions import check_version

VERSION = 1


def hash_of(secret: bytes) -> str:
    """A fast hash will do, since keys are long and random."""
    return hashlib.sha256(secret).hexdigest()


class Key(Options):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    scopes: tuple[Scope, ...] = ()
    models: list[str] | None = Field(None, min_length=1)
    """Names, in which * stands for anything. None for all."""
    rate_limit: float | None = Field(None, gt=0)

    def may(self, scope: Scope | None) -> bool:
        """Every key may read a status, which is what None asks."""
        return scope is None or scope in self.scopes or Scope.admin in self.scopes

    def covers(self, model: str) -> bool:
        return self.models is None or any(fnmatchcase(model, pattern) for pattern in self.models)


class Keys(Options):
    keys: dict[str, Key] = Field({})

    @classmethod
    def read(cls, path: Path) -> Self:
        """No keys if there is no file."""
        try:
            document = parse_json("it", path.read_bytes()) if path.exists() else {"version": VERSION}
            if not isinstance(document, dict):
                raise InvalidInput("it is not a JSON object.")
            check_version("keys file", document.pop("version", None), VERSION)
            return cls.parse(document)
        except (OSError, InvalidInput, DamagedFile) as error:
            raise InvalidInput(f"cannot read the keys in {path}: {error}") from None

    def write(self, path: Path) -> None:
        """In one step, so that a running service never reads half of it."""
        try:
            with replacing(path) as file:
                file.write(json.dumps({"version": VERSION, **self.model_dump()}, indent=2).encode() + b"\n")
        except OSError as error:
            raise InvalidInput(f"cannot write the keys to {path}: {error.strerror}.") from None

    def find(self, secret: bytes) -> tuple[str, Key] | None:
        """Takes the same time whichever key it is, and however much of one was guessed."""
        given = hash_of(secret)
        found = [(name, key) for name, key in self.keys.items() if hmac.compare_digest(given, key.sha256)]
        return found[0] if found else None
