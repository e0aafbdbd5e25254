"""Finding a model's footers, windows and turned parts in its newest samples, before a block is embedded with them."""

from collections import defaultdict, deque
from collections.abc import Sequence

from liveforest.data.images.files import decode_cropped, decode_deep
from liveforest.data.images.poses import SIDE, Pose, come_turned, pose_of
from liveforest.data.images.windows import Window, band_of, depth_of, fitted_window
from liveforest.data.samples.inputs import Sample
from liveforest.data.samples.parts import IMAGE
from liveforest.data.schemas.footers import FooterChanges, Outline, footer_changes
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.records import GOOD, classes_of
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.jobs import Job, Jobs

MOST_TEXTS, MOST_IMAGES = 1000, 256
FEW_TEXTS = 256  # Up to so many, each batch is followed by a search.
LEAST_IMAGES = 10  # that move the window of a model which has others, so that one stray image does not


class Survey:
    """What one extractor has seen of one model. It only proposes: the schema has what counts."""

    def __init__(self) -> None:
        self._texts = deque[Outline](maxlen=MOST_TEXTS)
        self._n_unsearched = 0
        self._poses = deque[Pose](maxlen=MOST_IMAGES)
        self._bands = defaultdict[str, deque[Window]](lambda: deque(maxlen=MOST_IMAGES))

    def apply(self, catalog: Catalog, info: ModelInfo, samples: Sequence[Sample]) -> ModelInfo:
        """Store what these samples show. If that changes a vector, the tuner embeds the remembered ones again."""
        if not (info.schema.parts and info.schema.preprocessing.is_on):
            return info
        footers, depths = self._note_texts(info, samples), self._note_images(info, samples)
        is_turned = self._note_poses(info, samples)

        def revise(old: Preprocessing) -> Preprocessing:
            windows = {}
            for depth in depths:
                bands, window = self._bands[depth], old.windows.get(depth)
                has_seen_all = len(bands) >= info.tail.n_embedded + len(samples)
                if window is None or has_seen_all or len(bands) >= LEAST_IMAGES:
                    windows[depth] = fitted_window(window, bands, may_narrow=has_seen_all)
            return old.revised(windows, footers, is_turned)

        if revise(info.schema.preprocessing) != info.schema.preprocessing:
            info = catalog.change_preprocessing(info, revise)
        return _order_rebuild(catalog, info)

    def _note_texts(self, info: ModelInfo, samples: Sequence[Sample]) -> FooterChanges:
        schema = info.schema
        for sample in samples:
            classes = classes_of(schema.label_of(sample.label))
            for text in filter(None, schema.texts_of(sample).values() if classes else ()):
                self._texts.append(Outline.of(text, classes))
                self._n_unsearched += 1
        if self._n_unsearched <= (0 if len(self._texts) <= FEW_TEXTS else len(self._texts) // 32):
            return FooterChanges()
        self._n_unsearched = 0
        return footer_changes(self._texts, schema.preprocessing.footers)

    def _note_poses(self, info: ModelInfo, samples: Sequence[Sample]) -> bool:
        """Whether good parts come turned."""
        schema = info.schema
        if not schema.labels.target.is_located or schema.preprocessing.is_turned:
            return False
        files = (sample.parts[IMAGE] for sample in samples if schema.label_of(sample.label) == GOOD)
        images = (decode_cropped(file, info.spec.crop, schema.preprocessing.windows, least_side=SIDE) for file in files)
        self._poses.extend(map(pose_of, images))
        return come_turned(self._poses)

    def _note_images(self, info: ModelInfo, samples: Sequence[Sample]) -> set[str]:
        """Returns their depths."""
        depths = set()
        for sample in samples:
            image = decode_deep(sample.parts[IMAGE], info.spec.crop) if IMAGE in sample.parts else None
            if image and (band := band_of(image)):
                self._bands[depth_of(image)].append(band)
                depths.add(depth_of(image))
        return depths


def _order_rebuild(catalog: Catalog, info: ModelInfo) -> ModelInfo:
    """It is noted only afterwards, so that if this extractor dies, the next one orders it."""
    revision = info.schema.preprocessing.revision
    if info.schema.preprocessing.rebuilt >= revision:
        return info
    if info.store.registry.tail(info.name).number:  # No later block can be of an older revision.
        Jobs(info.store, info.name).request(Job(action="rebuild"))
    return catalog.change_preprocessing(info, lambda old: old.model_copy(update={"rebuilt": revision}))
