"""A process's workers without their threads, so that a test can force any ordering."""

import threading
from types import MappingProxyType

import numpy as np
from parts import as_entry

from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.jobs import Job, Jobs
from liveforest.workers.directory import Directory
from liveforest.workers.ingest.extractor import Extractor
from liveforest.workers.learning.learner import Learner
from liveforest.workers.reading.reader import FeedReader
from liveforest.workers.tuning.attempt import Context
from liveforest.workers.tuning.tuner import Tuner


class Process:
    forest = MappingProxyType({})  # options for the models that it creates

    def __init__(self, store, settings):
        self.store, self.catalog = store, Catalog(store, settings)
        self.directory = Directory(store.registry, store.leases, self.catalog, roles=())
        self.directory.is_mine = lambda role, name: True
        self.reader = FeedReader(store.feed, self.directory)
        self.extractor = Extractor(store.queue, self.catalog, self.directory, settings, "features")
        self.learner = Learner(store, self.directory, settings)
        self.stopping, self.jobs = threading.Event(), Jobs(store, "m")
        context = Context(self.catalog, settings, self.stopping)
        self.tuner, self.swapper = (Tuner(context, self.directory, swaps) for swaps in (False, True))

    @property
    def model(self):
        return self.replay.model

    @property
    def replay(self):
        return self.learner.claims["m"].replay

    @property
    def view(self):
        return self.reader.replicas["m"].view

    def create(self, tuning=None, **forest):
        forest = {"n_trees": 15, **self.forest, **forest}
        self.catalog.put("m", ModelSpec.parse({"forest": forest, "tuning": tuning or {}}))

    def push(self, samples):
        self.store.queue.add("m", [as_entry(sample) for sample in samples])

    def extract(self):
        for _ in range(100):
            if self.store.registry.tail("m").n_queued:
                self.directory.step()
                self.extractor.step(0)

    def follow(self):
        """Stepped processes are not listed, so each takes the model over from the last."""
        for _ in range(100):
            self.directory.step()
            self.learner.step(0)
            claimed = self.learner.claims.get("m")
            if claimed and claimed.is_going and self.model.cursor.chain == self.store.registry.tail("m").chain:
                break
        self.directory.step()
        self.learner.step(0)  # for its report
        return self.model

    def read(self):
        for _ in range(100):
            self.directory.step()
            self.reader.step(0)
            if self.reader.replicas["m"].mark == self.store.registry.tail("m").published:
                break
        return self.view

    def learn(self, samples):
        self.push(samples)
        self.extract()
        return self.follow()

    def save(self):
        self.directory.step()
        self.learner._match(self.directory.infos)
        self.learner.finish()

    def serve(self, ticket):
        for tuner in (self.swapper, self.tuner):
            self.directory.step()
            tuner.step()
        self.follow()
        return self.jobs.outcome_of(ticket)

    def tune(self, **options):
        return self.serve(self.jobs.request(Job(options=options), self.store.registry.tail("m")))

    def roll_back(self, target):
        return self.serve(self.jobs.request(Job(action="rollback", target=target)))


def accuracy(model, x, y):
    return (np.array(model.forest.labels, int)[model.predict(x).argmax(axis=1)] == y).mean()
