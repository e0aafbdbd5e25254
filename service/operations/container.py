"""All of one process's operations, for the routes to call."""

from liveforest.workers.runtime import Runtime

from .drawings import Drawings
from .edits import Editor
from .erasure import Eraser
from .files import Files
from .headline import Headlines
from .metrics import Metrics
from .models import Models
from .predictions import Predictor
from .progress import Progress
from .pushes import Pushes
from .review_queue import ReviewQueue
from .tuning import Tuning


class Operations:
    def __init__(self, runtime: Runtime) -> None:
        self.progress = Progress(runtime)
        self.review_queue = ReviewQueue(runtime)
        self.models = Models(runtime, self.progress, Headlines(self.review_queue))
        self.pushes = Pushes(runtime, self.progress)
        self.predictor = Predictor(runtime)
        self.editor = Editor(runtime, self.progress, self.pushes, self.review_queue)
        self.tuning = Tuning(runtime)
        self.files = Files(runtime.catalog, self.progress)
        self.eraser = Eraser(runtime.catalog, self.progress, self.editor, self.review_queue, self.tuning)
        self.drawings = Drawings(runtime.settings.forest_device)
        self.metrics = Metrics(runtime, self.models, self.progress)
