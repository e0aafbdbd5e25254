"""Seeded schedules of crashes, stops, delays, failovers and swaps: `make simulate` runs 10,000."""

import argparse
import json
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import greenlet
import numpy as np
from scheduler import GUARDS, Killed, Scheduler

from liveforest.encoders.head import Head, widened
from liveforest.encoders.recipe import Backbone
from liveforest.model.checkpoint import write_checkpoint
from liveforest.model.gate import Verdict
from liveforest.records import Edit
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.checkpoints import Checkpoints
from liveforest.store.documents import SCHEMA
from liveforest.store.edits import try_edits
from liveforest.store.formats.entries import FIRST_POSITION, entry_to_replay, read_entry
from liveforest.store.generations import Generations
from liveforest.store.jobs import Job, Jobs
from liveforest.store.snapshots import SNAPSHOT, parse_snapshot
from liveforest.workers.ingest import preparation, strikes
from liveforest.workers.learning.replay import Replay
from liveforest.workers.tuning import attempt
from liveforest.workers.tuning.messages import Candidate

ROLES = (("extractor",), ("extractor", "api", "standby"), ("api", "learner"), ("learner", "tuner"), ("tuner",))
SETTINGS = Settings(checkpoint_interval_s=1, learner_threads=1)
PROBES = np.random.default_rng(0).random((4, 2)) * [1, 60]
N_TURNS = 24  # of a second each, with faults


class Simulation:
    def __init__(self, seed, without=None):
        self.scheduler = Scheduler(seed, without)
        self.rng, self.store = self.scheduler.rng, self.scheduler.store
        self.catalog = Catalog(self.store, SETTINGS)
        self.accepted, self.edits, self.n_bad, self.n_made = [], [], 0, 0
        self.replica = None  # the store as a lagging replica has it, with what was accepted until then
        self.unsure, self.checked, self.furthest = set(), {}, {}
        self.events = Counter()

    def run(self):
        self.learnt, apply = {}, Replay._apply  # what the model was at each block

        def apply_and_note(replay, model, turn):
            apply(replay, model, turn)
            answers = model.predict(PROBES) if model.forest.labels else np.zeros((len(PROBES), 0))
            self.learnt[model.cursor] = model.memory.records(), answers.tolist()

        patches = (
            patch.object(Replay, "_apply", apply_and_note),
            patch.object(attempt, "run_in_child", self._round),
            patch.object(preparation, "read_entry", _read_or_crash),
        )
        with self.scheduler.in_charge(), patches[0], patches[1], patches[2]:
            forest = {"n_trees": 2, "ridge": self.rng.random() < 0.1}  # which takes time, and adds no ordering
            self.catalog.put("m", ModelSpec.parse({"forest": forest, "tuning": {"auto": False}}))
            self.processes = [self._start(i) for i in range(len(ROLES))]
            self._make_trouble()
            self._settle()
            self._check()
        return self.events

    def _start(self, i):
        return self.scheduler.start(f"{'+'.join(ROLES[i])}#{i}", ROLES[i], SETTINGS)

    def _pass(self, seconds):
        self.scheduler.run(seconds)
        self._check_readers()
        if self.events["failovers"] or self.events["lost changes"]:
            self._check_feed()
        for i, process in enumerate(self.processes):
            if not process.alive:
                self.events["crashes"] += 1
                self.processes[i] = self._start(i)

    def _make_trouble(self):
        rng, rates = self.rng, self.scheduler.rates
        rates.update({fault: rng.choice([0, 0.001, 0.004, 0.012]) for fault in rates})
        # A damaged checkpoint and a failover together may lose a model, since each falls back on what the other took.
        losses = [self._fail_over, self._fail_over, self._lose_last_change, self._damage, self._damage_feed]
        upset = rng.choice([None, *losses, self._reset, self._poison])
        for _ in range(N_TURNS * 4):
            for chance, action in ((0.35, self._push), (0.1, self._edit), (0.06, self._ask_tuner), (0.06, upset)):
                if action and rng.random() < chance:
                    action()
            self._pass(0.25)
        rates.update(dict.fromkeys(rates, 0))

    def _push(self):
        rng = self.rng
        for _ in range(rng.randint(1, 3)):
            self.n_made += 1
            features = {"a": rng.random(), "b": self.n_made} | ({f"c{self.n_made}": 1} if rng.random() < 0.2 else {})
            entry = {b"features": json.dumps(features).encode(), b"label": rng.choice([b"x", b"y", b"z"])}
            with_ids = [each for each in self.accepted if b"id" in each and each[b"id"] not in dict(self.edits)]
            kind = rng.choice(["plain", "plain", "new id", *(["retry", "correction"] if with_ids else []), "bad"])
            if kind == "bad":
                self.store.queue.add("m", [{b"label": b"x", b"features": b"["}])
                self.n_bad += 1
                continue
            if kind == "new id":
                entry[b"id"] = b"%d" % self.n_made
            elif kind != "plain":
                entry = rng.choice(with_ids) | ({b"label": entry[b"label"]} if kind == "correction" else {})
            self.store.queue.add("m", [entry])
            self.accepted.append(entry)

    def _edit(self):
        """The id then gets no more pushes, so its edits come after all of its entries."""
        if not (with_ids := [each for each in self.accepted if b"id" in each]):
            return
        id, label = self.rng.choice(with_ids)[b"id"], self.rng.choice([None, "x", "y", "z"])
        self.catalog.admit_labels(self.catalog.look("m"), [label or "x"])
        if try_edits(self.store, "m", [Edit("relabel" if label else "delete", id=id.decode(), to=label)]):
            self.edits = [*self.edits, (id, label)]
            self.events["edits"] += 1

    def _ask_tuner(self):
        earlier = Generations(self.store.blobs, "m").lineage(self.store.registry.tail("m").generation)[1:]
        back = earlier and self.rng.random() < 0.4
        Jobs(self.store, "m").request(
            Job(action="rollback", target=self.rng.choice(earlier).id)
            if back
            else Job(action=self.rng.choice(["tune", "tune", "tune", "rebuild", "erase"])),
            self.store.registry.tail("m"),
        )

    def _round(self, task, report, interruption):
        """In place of training, a head that turns the first two columns by some angle."""
        self.scheduler.sleep(self.rng.uniform(0, 2))
        weight = np.array([[1, self.rng.random()], [-self.rng.random(), 1]], np.float32)
        head = Head(np.arange(2), np.zeros(2), np.ones(2), weight, np.eye(2, dtype=np.float32))
        return Candidate(Backbone(None, head), "head", Verdict(True, "simulated", 0, 1, 1, 0, ""), {})

    def _fail_over(self):
        if self.replica is None:
            self.replica = self.scheduler.database.image(), list(self.accepted), self.edits, self.n_bad
            return
        (image, self.accepted, self.edits, self.n_bad), self.replica = self.replica, None
        self.scheduler.database.go_back_to(image)
        self.events["failovers"] += 1

    def _damage(self):
        if (kept := Checkpoints(self.store.blobs, "m").kept()) and not self.events["damaged checkpoints"]:
            self.store.blobs.put("m", f"{kept[-1].key}/0", b"rubbish")
            self.events["damaged checkpoints"] += 1

    def _lose_last_change(self):
        """The failover that takes back a change, but not the block that it shows."""
        with self.scheduler.database.transaction(write=True) as db:
            for number, previous in db.execute(
                "SELECT number, previous FROM feed ORDER BY number DESC LIMIT 1"
            ).fetchall():
                if previous:
                    db.execute("DELETE FROM feed WHERE number = ?", (number,))
                    db.execute("UPDATE models SET feed_number = ?, feed_chain = ?", (number - 1, previous))
                    self.events["lost changes"] += 1

    def _damage_feed(self):
        if (document := self.store.blobs.get("m", SNAPSHOT)) and self.rng.random() < 0.5:
            self.store.blobs.put("m", f"{parse_snapshot(document).key}/0", b"rubbish")
        with self.scheduler.database.transaction(write=True) as db:
            db.execute("UPDATE feed SET data = x'00' WHERE previous != '' AND number % 3 = 0")
        self.events["damaged feeds"] += 1

    def _reset(self):
        self.catalog.reset("m")
        self.accepted, self.edits, self.n_bad = [], [], self.store.registry.tail("m").n_dead
        self.events["resets"] += 1

    def _poison(self):
        if not self.events["poison entries"]:
            self.store.queue.add("m", [{b"label": b"poison"}])
            self.n_bad += 1
            self.events["poison entries"] += 1

    def _replicas(self):
        return [replica for process in self.processes for replica in process.runtime.reader.replicas.values()]

    def _claims(self):
        return [claimed for process in self.processes for claimed in process.runtime.learner.claims.values()]

    def _check_readers(self):
        """At any moment, each shows just what learning the log up to its position gives."""
        for replica in self._replicas():
            view = replica.view
            if view.cursor.number and self.checked.get(view) != view.cursor:
                shown = list(view.records(view.select())), view.estimates(PROBES)[1].tolist()
                assert shown == self.learnt[view.cursor], "a reader shows a model that no learner had"
                self.checked[view] = view.cursor
            has_gone_back = view.cursor.number < self.furthest.setdefault(replica, 0)
            assert not has_gone_back or self.events["failovers"] or self.events["resets"], "a reader went back in time"
            self.furthest[replica] = view.cursor.number

    def _check_feed(self):
        with self.scheduler.database.transaction() as db:
            links = db.execute("SELECT previous, chain FROM feed ORDER BY number").fetchall()
        assert all(after[0] in ("", before[1]) for before, after in pairwise(links)), "no reader can follow the feed"

    def _is_quiet(self):
        tail, kept = self.store.registry.tail("m"), Checkpoints(self.store.blobs, "m").kept()
        followed = [(replica.epoch, replica.view.cursor.chain, replica.error) for replica in self._replicas()]
        followed += [(each.replay.epoch, each.replay.model.cursor.chain, each.error) for each in self._claims()]
        if tail.number and len(self._claims()) != 1:
            return False
        saved = (kept[-1].number if kept else 0) == tail.number
        # A tuner may still be at a job that a failover has taken out of the store.
        tuning = any(tuner.working_on for process in self.processes for tuner in process.runtime._tuners)
        has_jobs = tail.number and Jobs(self.store, "m").state().phase != "idle"  # A job waits for a first sample.
        idle = not (tail.n_queued or tuning or has_jobs)
        return idle and saved and (set(followed) == {(tail.epoch, tail.chain, None)} or not tail.number)

    def _settle(self):
        for _ in range(300):
            self._pass(1)
            if self._is_quiet() and not self._replay_the_wrongly_blamed():
                return
        errors = [each.error for each in self._replicas() + self._claims()]
        raise AssertionError(f"it never settled: {self.store.registry.tail('m')}, {errors}")

    def _replay_the_wrongly_blamed(self):
        """Crashes can be so frequent that four fall on one good entry. It is then a dead letter, and not lost."""
        letters = {
            id: entry_to_replay(fields)
            for id, fields in self.store.dead_letters.newest("m", 999)
            if fields[b"reason"].decode() == strikes.EXPLANATION and fields.get(b"features", b"[") != b"["
        }
        has_erased = any(each["action"] == "erase" for each in Jobs(self.store, "m").rounds())
        for letter in letters.values():
            entry = {name: value for name, value in letter.items() if name not in (b"version", FIRST_POSITION)}
            self.n_bad += 1
            if entry not in self.accepted:  # A failover has taken it back, but not its letter.
                self.unsure.add(entry[b"features"])
            elif has_erased and entry.get(b"id") in dict(self.edits):  # An erasure drops the notes on old edits.
                self.unsure.add(entry[b"id"])
        return self.store.dead_letters.settle("m", letters)

    def _check(self):
        assert not self.scheduler.errors, f"a worker raised {self.scheduler.errors[0]!r}"
        reasons = [each["reason"] for each in Jobs(self.store, "m").rounds()]
        assert not any(each.startswith("tuning failed") for each in reasons), f"a job raised: {reasons}"
        assert self.store.registry.tail("m").n_dead == self.n_bad, "bad entries and dead letters differ in number"
        if not self.store.registry.tail("m").number:
            assert not self.accepted, "nothing was learnt"
            return
        self.processes.append(newcomer := self.scheduler.start("newcomer", ["api"], SETTINGS))
        for _ in range(100):
            if not newcomer.runtime.reader.ready.is_set():
                self.scheduler.run(0.5)
        if not self._is_quiet():  # A stopped process has woken meanwhile, and is catching up.
            self._settle()
        assert newcomer.runtime.reader.replicas["m"].is_loaded, "a new reader cannot load the model"
        self._check_readers()
        (claimed,), model = self._claims(), Replay(self.catalog.look("m")).catch_up()
        assert write_checkpoint(claimed.replay.model) == write_checkpoint(model), (
            "a successor would have another forest"
        )
        if not self.unsure:
            self._check_samples(model)
        self.events["generations"] += int(model.generation.partition("-")[0])

    def _check_samples(self, model):
        by_id = {entry.get(b"id", i): read_entry(entry) for i, entry in enumerate(self.accepted)}
        for id, label in self.edits:
            if (sample := by_id.pop(id, None)) and label:
                by_id[id] = replace(sample, label=label)
        expected = list(by_id.values())
        records, x = model.memory.contents()
        learnt = Counter((record.digest, record.label) for record in records)
        assert learnt == Counter((each.digest(), each.label) for each in expected), "not each sample was learnt once"
        assert model.samples_learned == len(expected), "samples_learned is wrong"
        by_digest = {sample.digest(): sample for sample in expected}
        for _ in range(20):  # The learner puts back a class that an erasure has taken too early.
            if all(map((schema := self.catalog.look("m", SCHEMA).schema).covers, expected)):
                break
            self.scheduler.run(1)
        assert all(map(schema.covers, expected)), "the schema lacks a column or a class"
        if records:  # All may have been deleted.
            rows = model.head.apply(schema.columns.rows([by_digest[record.digest] for record in records]))
            assert np.array_equal(widened(x, rows.shape[1]), rows, equal_nan=True), "a row has the wrong features"
        originals = set(self.store.originals.keys("m"))
        assert originals >= model.memory.positions(), "an original is lost"
        assert originals == model.memory.positions() or self.events["failovers"], "an original is left over"


def _read_or_crash(fields):
    if fields[b"label"] == b"poison":
        greenlet.getcurrent().process.alive = False
        raise Killed
    return read_entry(fields)


def replay_command(seed, without=None):
    return f"python tests/support/simulation.py --seed {seed}" + (f" --without {without}" if without else "")


def try_schedule(seed, without=None):
    """What happened in it, and what went wrong, if anything."""
    try:
        return Simulation(seed, without).run(), None
    except Exception as error:
        return Counter(), f"seed {seed}: {error!r}. Replay it with: {replay_command(seed, without)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--seed", type=int, help="replay this one, and print each call to the store")
    parser.add_argument("--without", choices=GUARDS, help="remove this check")
    parser.add_argument("--jobs", type=int, help="processes; one for each core by default")
    given = parser.parse_args()
    if given.seed is not None:
        simulation = Simulation(given.seed, given.without)
        try:
            print(dict(simulation.run()))
        finally:
            print("\n".join(simulation.scheduler.trace))
        return
    events, n_failed, attempt_one = Counter(), 0, partial(try_schedule, without=given.without)
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        for happened, failure in pool.map(attempt_one, range(given.schedules), chunksize=20):
            events += happened
            if failure:
                n_failed += 1
                print(failure, flush=True)
    print(f"{n_failed} of {given.schedules} schedules failed. The others had {dict(events)}")
    sys.exit(n_failed > 0)


if __name__ == "__main__":
    main()
