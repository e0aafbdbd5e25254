"""An inspection line: learn from eight good parts, find a defect and its place, and learn its kind."""

import random
import tempfile

from PIL import Image, ImageDraw

import liveforest

random.seed(0)


def photo(kind: str) -> Image.Image:
    """A drawn washer stands in for the camera."""
    image, x, y = Image.new("RGB", (128, 128), "white"), random.randint(56, 72), random.randint(56, 72)
    pen = ImageDraw.Draw(image)
    pen.circle((x, y), 44, outline="gray", width=24)
    if kind == "cracked":
        pen.line((x, y, x + random.randint(-40, 40), y - 60), "white", 7)
    if kind == "rusty":
        for _ in range(25):
            pen.circle((x + random.randint(-36, 36), y + random.randint(-36, 36)), 4, "sienna")
    return image


with tempfile.TemporaryDirectory() as folder, liveforest.open(folder) as live:
    live.create("line", task="inspection", resolution=224)
    live.push("line", [photo("good") for _ in range(8)], ["good"] * 8, wait=True)
    answer = live.predict("line", image=photo("cracked"))
    print("In the box", answer["regions"][0]["box"], "a cracked part has a", answer["label"])

    for part in range(3):  # A prediction with an id waits for its label.
        live.predict("line", image=photo("rusty"), id=f"part-{part}")
    for waiting in live.review("line"):
        live.label("line", waiting["id"], "rusty")
    print("After three labels, a rusty part is called", live.predict("line", image=photo("rusty"))["label"])
