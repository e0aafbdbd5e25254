"""An extractor of images decodes its next batch while it embeds one."""

import pytest
from parts import drawing

from liveforest.encoders.image import ImageEncoder
from liveforest.errors import Unavailable
from liveforest.spec import ModelSpec
from liveforest.store.formats.blocks import read_block
from liveforest.workers.ingest.extractor import Extractor

N_IMAGES, DAMAGED = 15, 6


@pytest.mark.parametrize("failing_call", [None, 3, 4])
def test_order_and_dead_letters_hold_whichever_batch_fails(start, store, settings, monkeypatch, failing_call):
    monkeypatch.setattr(ImageEncoder, "batch_size", 2)
    process, embed, ahead = start(), ImageEncoder.embed, []
    process.catalog.put("m", ModelSpec(input="image"))
    process.extractor = Extractor(store.queue, process.catalog, process.directory, settings, "image")

    def embedding(*arguments):
        ahead.append(process.extractor._work["m"].ahead)
        if len(ahead) == failing_call:
            raise Unavailable("for a moment")
        return embed(*arguments)

    process.directory.step()
    process.extractor.step(0)
    monkeypatch.setattr(ImageEncoder, "embed", embedding)
    files = [drawing("circle", i)[: 80 if i == DAMAGED else None] for i in range(N_IMAGES)]
    store.queue.add("m", [{b"image": file, b"label": b"a", b"id": b"%d" % i} for i, file in enumerate(files)])
    process.extract()
    blocks = store.log.read({"m": 0}, 99, 0)["m"]
    learnt = [int(record.id) for block in blocks for record in read_block(block.data).records]
    assert learnt == [i for i in range(N_IMAGES) if i != DAMAGED]
    assert [letter.fields[b"id"] for letter in store.dead_letters.newest("m", 9)] == [b"%d" % DAMAGED]
    assert ahead[2].begun
