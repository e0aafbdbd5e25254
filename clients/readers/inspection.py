"""MVTec's layout: train/good, test/KIND, and a mask for each defect in ground_truth/KIND or masks/KIND."""

from pathlib import Path

from liveforest.data.images.files import read_picture
from liveforest.records import Box

MASK_FOLDERS = ("ground_truth", "masks")


def _named(folder: Path, *names: str) -> Path | None:
    """In any letter case."""
    return next((each for each in sorted(folder.iterdir()) if each.name.lower() in names and each.is_dir()), None)


def part_of(root: Path, part: str) -> Path:
    """The folder "train" or "test" of a product's folder or of an archive of one. Any other is itself."""
    if not root.is_dir():
        return root
    inner = [each for each in root.iterdir() if each.is_dir() and not each.name.startswith((".", "__"))]
    for folder in (root, *(inner if len(inner) == 1 else ())):
        if _named(folder, "train") and (found := _named(folder, part)):
            return found
    return root


def regions_of(image: Path) -> list[Box] | None:
    """The box around all that its mask marks, if it has one."""
    parents = image.resolve().parents
    masks = _named(parents[2], *MASK_FOLDERS) if len(parents) > 2 and parents[1].name.lower() == "test" else None
    kind = masks and _named(masks, image.parent.name.lower())
    names = (f"{image.stem}{ending}" for ending in ("_mask.png", ".png"))
    if not (kind and (file := next((kind / name for name in names if (kind / name).is_file()), None))):
        return None
    mask = read_picture(file).convert("L")
    half = max(mask.getextrema()) / 2  # type: ignore[type-var, operator]
    box = mask.point(lambda level: 255 * (level > half)).getbbox()
    return [[edge / side for edge, side in zip(box, mask.size * 2, strict=True)]] if box else None
