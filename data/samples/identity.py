"""The ids of samples that are known by their content: a file's rows, images and texts, and what a person types.

Such an id is `auto-HASH[.TAG][-N]`. The tag is a hash of a row's ignored cells, which the model does not keep, and N
counts true repeats from 2. Each door may hash in its own way, since the model matches an id of this form that it has
not met to a sample with the same content.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .metadata import with_file

NOTHING_KNOWN: dict[str, Any] = {"changed": 0, "known": 0, "ids": {}, "replaces": {}, "absent": []}
_FORM = re.compile(r"(auto-[0-9a-f]{16}(?:\.([0-9a-f]{12}))?)(?:-([1-9][0-9]{0,8}))?")


class ContentId(NamedTuple):
    stem: str  # which true repeats share
    tag: str | None
    occurrence: int

    def __str__(self) -> str:
        return self.stem if self.occurrence == 1 else f"{self.stem}-{self.occurrence}"


def digest_of(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def content_id(digest: str, ignored: bytes | None = None) -> str:
    return f"auto-{digest}" if ignored is None else f"auto-{digest}.{digest_of(ignored)[:12]}"


def parse_content_id(id: str | None) -> ContentId | None:
    match = _FORM.fullmatch(id) if id else None
    return ContentId(match[1], match[2], int(match[3] or 1)) if match else None


def stem_of(id: str) -> str:
    return parsed.stem if (parsed := parse_content_id(id)) else id


def tag_of(id: str | None) -> str | None:
    return parsed.tag if (parsed := parse_content_id(id)) else None


def numbered(stems: Iterable[str]) -> Iterator[str]:
    """So that a row which stands twice in a file is two samples."""
    seen = Counter[str]()
    for stem in stems:
        seen[stem] += 1
        yield str(ContentId(stem, None, seen[stem]))


def row_ids(rows: Sequence[Mapping[str, Any]], ignored: Mapping[str, Sequence[str]]) -> list[str]:
    """`ignored` has the cells of each such column, or none if they do not tell rows apart."""
    telling = [cells for _, cells in sorted(ignored.items()) if cells]

    def stem(i: int) -> str:
        learnt = {name: cell for name, cell in rows[i].items() if name not in ignored}
        tag = json.dumps([cells[i] for cells in telling]).encode() if telling else None
        return content_id(digest_of(json.dumps(learnt, sort_keys=True).encode()), tag)

    return list(numbered(map(stem, range(len(rows)))))


def reconciled(sample: Mapping[str, Any], comparison: Mapping[str, Any], file: Any) -> dict[str, Any]:
    """Under the id that the model has for it, and with the name of its file."""
    id, sample = str(sample.get("id")), {**sample}
    if file:
        sample["metadata"] = with_file(sample.get("metadata"), str(file))
    if id in comparison["ids"]:
        sample["id"] = comparison["ids"][id]
    if id in comparison["replaces"]:
        sample["replaces"] = comparison["replaces"][id]
    return sample
