"""The commands that track an object and segment an image. They need no service."""

import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from liveforest.errors import InvalidInput
from liveforest.files import file_errors, replacing
from liveforest.optional import Image

from .output import print_rows
from .parameters import Csv
from .terminal import say, tracked

commands = typer.Typer()
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]


def _check_apart(output: Path | None, *inputs: Path) -> None:
    if output and output.resolve() in [each.resolve() for each in inputs]:
        raise InvalidInput(f"{output} is an input, which would be overwritten. Give another name.")


@commands.command()
def track(
    path: Annotated[Path, typer.Argument(help="A video, or a folder of numbered frames.")],
    box: Annotated[str, typer.Option(help="The object in the first frame, in pixels.", metavar="X,Y,W,H")],
    video: Annotated[Path | None, typer.Option(help="Also write a video with the box drawn: .mp4 or .avi.")] = None,
    preset: Annotated[str, typer.Option(help="default, or saffari for the published setting.")] = "default",
    device: Device = "cpu",
    as_csv: Csv = False,
) -> None:
    """Follow an object through a video. Each frame gets a JSON line with its box and confidence."""
    from liveforest.vision import Tracker
    from liveforest.vision.frames import drawing_to, open_film

    _check_apart(video, path)
    film, tracker, given = open_film(path), Tracker(preset, device=device), re.split(r"[,;\s]+", box.strip(" ()[]"))
    first = next(film.frames)
    tracker.init(first, given)  # type: ignore[arg-type]
    started, lost = time.monotonic(), list[bool]()

    def rows(draw: Any) -> Iterator[dict[str, Any]]:
        for number, frame in enumerate(tracked(chain([first], film.frames), "Tracking", film.n_frames), 1):
            try:
                found, now = tracker.update(frame) if number > 1 else (True, [round(float(each)) for each in given])
            except InvalidInput as error:
                raise InvalidInput(f"frame {number}: {error}") from None
            lost.append(not found)
            if draw:
                draw(frame, tuple(now), f"{tracker.confidence:.2f}" if found else "lost", found)
            place = dict(zip(("x", "y", "width", "height"), now, strict=True))
            yield {"frame": number, **place, "confidence": round(tracker.confidence, 3), "lost": not found}

    with drawing_to(video, first.shape, film.rate) if video else nullcontext() as draw:
        print_rows(rows(draw), as_csv)
    rate = len(lost) / (time.monotonic() - started)
    say(f"Tracked {len(lost)} frames, {rate:.0f} a second. The object was lost in {sum(lost)}.")
    if film.n_frames and len(lost) < 0.9 * film.n_frames:
        say(f"Note: {path} states {film.n_frames} frames, so it may be damaged or cut short.")


@commands.command()
def segment(
    image: Annotated[Path, typer.Argument(help="A photo.")],
    scribbles: Annotated[Path, typer.Option(help="A picture of its size: green on the object, red on the background.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A PNG.", show_default="IMAGE-mask.png")] = None,
    object: Annotated[str | None, typer.Option(help="The colour that marks the object.", metavar="COLOUR")] = None,
    device: Device = "cpu",
) -> None:
    """Cut an object out of a photo. The mask is white on the object and black elsewhere."""
    from liveforest.data.images.files import read_picture
    from liveforest.vision import Segmenter
    from liveforest.vision.scribbles import read_strokes

    _check_apart(output := output or Path(f"{image.stem}-mask.png"), image, scribbles)
    if output.suffix.lower() != ".png":
        raise InvalidInput(f"the mask is a PNG, but would be named {output}. End its name in .png.")
    photo = read_picture(image)
    strokes = read_strokes(read_picture(scribbles), photo, object)
    mask = Segmenter(photo, device=device).update(strokes)
    with file_errors(output), replacing(output) as file:
        Image.fromarray(mask.astype("uint8") * 255).save(file, "PNG")
    print(f"Wrote {output}. The object covers {mask.mean():.1%} of the image.")
