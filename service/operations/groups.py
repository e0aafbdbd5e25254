"""All that waits for a label: in groups, searched, or page by page."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.errors import InvalidInput, LiveForestError, NotFound
from liveforest.limits import MAX_BATCH
from liveforest.logs import about
from liveforest.model.insight.groups import LEAST_NEW, NewGroup, centres_of, new_groups, telling_words, unit, words_in
from liveforest.model.insight.review import N_LABELLED
from liveforest.model.insight.space import Space
from liveforest.replies import Group, Groups, UnlabelledPage, WaitingPrediction
from liveforest.spec import FEATURES
from liveforest.store.formats.predictions import Served
from liveforest.workers.reading.replica import Replica

from .ranking import Desk, Ranker
from .review_queue import ReviewQueue
from .waiting_index import as_rows, spread

log = logging.getLogger(__name__)

N_WATCHED, N_CLUSTERED, AT_ONCE = 2000, 4000, 4096  # the newest, where new groups are sought; and some of all
N_JUDGED = 200  # of a group's members, for its words and its class
STRAY_SHARE, SURE = 0.1, 0.5  # of a group's members, at its edge; and the probability of another class
PATIENCE_S = 20  # for embedding again what waits, after a round
LEAST_PAUSE_S, REST = 5, 30  # between searches for new groups. It also rests so many times as long as one took.

Vectors = Mapping[str, np.ndarray]
_watching = ThreadPoolExecutor(1, "groups")


@dataclass
class _Watch:
    n_new: int = 0
    seen: object = None  # the state of the model and of what waits, at the last search
    due_at: float = 0


def _pieces(desk: Desk, vectors: Vectors) -> Iterator[np.ndarray]:
    """Their features."""
    ids = list(vectors)
    for start in range(0, len(ids), AT_ONCE):
        yield desk.view.features(as_rows({id: vectors[id] for id in ids[start : start + AT_ONCE]}))


def _placing(desk: Desk, some: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From features to points of length 1. An embedding is one as it is."""
    space = None if desk.encoder.lone else Space(some, desk.view.spans)
    return lambda x: unit(space(x) if space else x)


class Grouper:
    def __init__(self, queue: ReviewQueue, ranker: Ranker) -> None:
        self._queue, self._ranker, self._watches = queue, ranker, WeakKeyDictionary[Replica, _Watch]()

    def count_new(self, replica: Replica, n_waiting: int) -> int:
        """As last found. If anything has changed since, it looks again in the background."""
        if n_waiting < LEAST_NEW or not (replica.spec.has_trunk and replica.view.has_learnt):
            return 0
        watch, state = (
            self._watches.setdefault(replica, _Watch()),
            (n_waiting, replica.n_predictions, replica.view.cursor),
        )
        if watch.seen != state and time.monotonic() >= watch.due_at:
            watch.seen, watch.due_at = state, float("inf")
            _watching.submit(self._look_again, replica, watch)
        return watch.n_new

    def _look_again(self, replica: Replica, watch: _Watch) -> None:
        started = time.monotonic()
        try:
            desk = self._ranker.desk(replica)
            pool = self._ranker.pool(replica, self._queue.ids(replica)[:N_WATCHED])
            vectors = desk.vectors(pool)
            watch.n_new = len(vectors and _new_among(desk, pool, vectors, _placing(desk, next(_pieces(desk, vectors)))))
            if any(each.is_unlabelled for id, each in pool.items() if id not in vectors):
                watch.seen = None  # Since a round, it has yet to embed these again.
        except LiveForestError as error:
            log.warning("could not look for new groups: %s", error, extra=about(replica.name))
        finally:
            watch.due_at = time.monotonic() + max(LEAST_PAUSE_S, REST * (time.monotonic() - started))

    def groups(self, replica: Replica, limit: int, n_typical: int) -> Groups:
        desk, pool = self._ranker.desk(replica), self._ranker.pool(replica, self._queue.ids(replica))
        if not (vectors := desk.vectors(pool, patience_s=PATIENCE_S)):
            return {"groups": [], "waiting": len(pool), "grouped": 0}
        some = spread(vectors, N_CLUSTERED)
        features = next(_pieces(desk, {id: vectors[id] for id in some}))
        new = _new_among(desk, pool, vectors, place := _placing(desk, features))
        self._watches.setdefault(replica, _Watch()).n_new = len(new)
        centres = np.array([*(each.centre for each in new), *centres_of(place(features), len(vectors))])
        bars, places, cosines = np.array([each.reach for each in new]), [], []
        for x in _pieces(desk, vectors):  # A new group takes all that it reaches.
            near = place(x) @ centres.T
            claims = np.hstack([np.where(near[:, : len(new)] >= bars, 2, -2), np.zeros_like(near[:, len(new) :])])
            places.append((near + claims).argmax(axis=1))
            cosines.append(near[np.arange(len(x)), places[-1]])
        ids, order = np.array(list(vectors), object), np.argsort(-np.concatenate(cosines), kind="stable")
        owners = np.concatenate(places)[order]
        sizes, words = np.bincount(owners), Counter(word for id in some for word in words_in(desk.text_of(pool[id])))
        groups = []
        for each in sorted(np.flatnonzero(sizes).tolist(), key=lambda each: (each >= len(new), -sizes[each]))[:limit]:
            members = ids[order[owners == each]].tolist()
            group = _described(desk, pool, vectors, members, each < len(new), n_typical)
            texts = [words_in(desk.text_of(pool[id])) for id in members[:N_JUDGED]]
            group["words"] = telling_words(texts, words, len(some))
            groups.append(group)
        return {"groups": groups, "waiting": len(pool), "grouped": len(vectors)}

    def listed(
        self, replica: Replica, limit: int, start: int, words: str | None, about: str | None, like: str | None
    ) -> UnlabelledPage:
        """Oldest first or, with `about` or `like`, nearest first."""
        desk, ids = self._ranker.desk(replica), self._queue.ids(replica)[::-1]
        if not (words or about or like):
            ids = self._without_labelled(replica, ids)
        else:
            pool, wanted = self._ranker.pool(replica, ids), (words or "").casefold().split()
            texts = {id: _searched(desk, each) for id, each in pool.items()} if wanted else {}
            ids = [id for id in pool if all(word in texts[id] for word in wanted)]
            if about or like:
                ids = _nearest_first(desk, pool, ids, about, like)
        samples = self.shown(replica, ids[start : start + limit])
        return {"samples": samples, "total": len(ids), "next": start + limit if start + limit < len(ids) else None}

    def _without_labelled(self, replica: Replica, ids: list[str]) -> list[str]:
        """Only those are read whose id a sample has."""
        known = [id for id, is_known in zip(ids, replica.view.which_known(ids), strict=True) if is_known]
        labelled = set(known) - self._ranker.pool(replica, known).keys()
        return [id for id in ids if id not in labelled]

    def shown(self, replica: Replica, ids: list[str]) -> list[WaitingPrediction]:
        desk = self._ranker.desk(replica)
        page = desk.waiting.read(ids)
        return desk.shown(page, desk.vectors(page, patience_s=float("inf")))


def _searched(desk: Desk, served: Served) -> str:
    cells = features.values() if isinstance(features := served.fields.get(FEATURES), dict) else ()
    return " ".join(map(str, [desk.text_of(served), *cells, *served.fields["metadata"].values()])).casefold()


def _nearest_first(
    desk: Desk, pool: Mapping[str, Served], ids: list[str], about: str | None, like: str | None
) -> list[str]:
    wanted = {id: pool[id] for id in (*([like] if like in pool else ()), *ids)}
    lone, vectors = desk.encoder.lone, desk.vectors(wanted, patience_s=PATIENCE_S)
    if like and like not in vectors:
        raise NotFound(f"no sample {like[:80]!r} waits for a label, or it has no vector yet.")
    if not (like or (lone and lone.knows_words)):
        raise InvalidInput("about needs a model of texts, or of images with a text side. Search with words or like.")
    if not (found := {id: vectors[id] for id in ids if id in vectors}):
        return []
    place = _placing(desk, next(_pieces(desk, found)))
    asked = vectors[like][None] if like or not lone else lone.embed_words([str(about)])  # type: ignore[index]
    point = place(desk.view.head.apply(asked))[0]
    cosines = np.concatenate([unit(place(x)[:, -len(point) :]) @ point for x in _pieces(desk, found)])
    return list(np.array(list(found), object)[np.argsort(-cosines, kind="stable")])


def _new_among(
    desk: Desk, pool: Mapping[str, Served], vectors: Vectors, place: Callable[[np.ndarray], np.ndarray]
) -> list[NewGroup]:
    """Among the newest. Copies count once."""
    target = desk.view.task.target
    if not (desk.encoder.spec.has_trunk and target.is_exclusive and desk.view.has_learnt) or target.is_located:
        return []
    distinct = {pool[id].digest or id: id for id in list(vectors)[:N_WATCHED]}
    labels, x, _ = desk.view.spread_rows(N_LABELLED)
    points = place(next(_pieces(desk, {id: vectors[id] for id in distinct.values()})))
    return new_groups(points, place(x), np.unique(labels, return_inverse=True)[1]) if len(x) else []


def _described(
    desk: Desk, pool: Mapping[str, Served], vectors: Vectors, members: list[str], is_new: bool, n_typical: int
) -> Group:
    """`members` are most typical first."""
    ids, label = members[: len(members) - int(STRAY_SHARE * len(members))][:MAX_BATCH], None
    n_strays = int(STRAY_SHARE * len(members))
    if desk.view.task.target.is_exclusive:
        labels, estimates = desk.estimates(as_rows({id: vectors[id] for id in ids}))
        if labels:
            label = labels[column := int(estimates[:N_JUDGED].mean(axis=0).argmax())]
            is_stray = (estimates.argmax(axis=1) != column) & (estimates.max(axis=1) > SURE) & (not is_new)
            ids, n_strays = (
                [id for id, strays in zip(ids, is_stray, strict=True) if not strays],
                n_strays + int(is_stray.sum()),
            )
    typical = desk.shown({id: pool[id] for id in ids[:n_typical]}, vectors)
    return {
        "size": len(members),
        "new": is_new,
        "label": label,
        "words": [],
        "typical": typical,
        "ids": ids,
        "strays": n_strays,
    }
