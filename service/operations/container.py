"""All of one process's operations, for the routes to call."""

from liveforest.workers.runtime import Runtime

from .drawings import Drawings
from .edits import Editor
from .erasure import Eraser
from .files import Files
from .groups import Grouper
from .headline import Headlines
from .metrics import Metrics
from .models import Models
from .predictions import Predictor
from .progress import Progress
from .pushes import Pushes
from .quality import QualityReports
from .ranking import Ranker
from .review_queue import ReviewQueue
from .transfers import Transfers
from .tuning import Tuning


class Operations:
    def __init__(self, runtime: Runtime) -> None:
        store, catalog, reader, settings = runtime.store, runtime.catalog, runtime.reader, runtime.settings
        self.progress = Progress(store.registry, catalog, reader, runtime.stopping, runtime.can_learn)
        self.review_queue = ReviewQueue(catalog, settings)
        self.ranker = Ranker(catalog, self.review_queue, settings.device)
        self.grouper, headlines = Grouper(self.review_queue, self.ranker), Headlines(self.ranker)
        self.models = Models(store.registry, catalog, self.progress, headlines, self.grouper)
        self.quality = QualityReports(headlines, settings.device)
        self.pushes = Pushes(store.registry, catalog, settings, self.progress)
        self.predictor = Predictor(catalog, reader, settings.device)
        self.editor = Editor(store.registry, catalog, self.progress, self.pushes, self.review_queue)
        self.tuning = Tuning(store.leases, catalog, reader)
        self.files = Files(catalog, self.progress)
        self.transfers = Transfers(store.registry, catalog, settings)
        self.eraser = Eraser(catalog, self.progress, self.editor, self.review_queue, self.tuning)
        self.drawings = Drawings(settings.forest_device)
        self.metrics = Metrics(store, reader, self.models, self.progress, self.quality)
