"""Made-up data that several test files use."""

import io
import json

import numpy as np
from PIL import Image, ImageDraw


def blobs(n, n_features=4, n_classes=3, seed=0, noise=0.3):
    """Rows around one fixed centre for each class."""
    centres = np.random.default_rng(99).normal(size=(n_classes, n_features)) * 2
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return centres[y] + rng.normal(size=(n, n_features)) * noise, y


def hidden_direction(n, seed=0, noise=4):
    """Classes that differ along one direction under much shared noise: hard for trees, easy for a head."""
    mixing = np.linalg.qr(np.random.default_rng(7).normal(size=(24, 24)))[0]
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    x = rng.normal(size=(n, 24)) * noise
    x[:, :3] = 3 * np.eye(3)[y] + 0.5 * rng.normal(size=(n, 3))
    return x @ mixing, y


def as_samples(x, y, prefix=None):
    samples = [{"features": row, "label": label} for row, label in zip(x.tolist(), y.tolist(), strict=True)]
    return samples if prefix is None else [{"id": f"{prefix}{i}", **sample} for i, sample in enumerate(samples)]


def as_entry(sample):
    return {
        key.encode(): (json.dumps(value) if key == "features" else str(value)).encode() for key, value in sample.items()
    }


def file_bytes(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def drawing(shape, seed):
    """A PNG of a "circle" or of "stripes"."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", (64, 64), tuple(rng.integers(180, 255, 3).tolist()))
    pen, colour, at = ImageDraw.Draw(image), tuple(rng.integers(0, 120, 3).tolist()), int(rng.integers(4, 20))
    if shape == "circle":
        pen.ellipse((at, at, at + 36, at + 36), colour)
    else:
        for x in range(at % 8, 64, 8):
            pen.line((x, 0, x, 64), colour, 3)
    return file_bytes(image)


def write_drawings(folder, n_each):
    for shape in ("circle", "stripes"):
        (folder / shape).mkdir(parents=True)
        for i in range(n_each):
            (folder / shape / f"{i}.png").write_bytes(drawing(shape, i))
    return folder


TOPICS = {
    "billing": [
        "I was charged twice",
        "please refund my invoice",
        "the payment on my card failed",
        "my bill is too high",
    ],
    "delivery": ["my parcel has not arrived", "where is the courier", "the package is late", "can I track my shipment"],
    "login": [
        "I forgot my password",
        "cannot sign in to my account",
        "my account is locked",
        "the login code never came",
    ],
}
ENDINGS = ["today", "again, sorry", "since Monday", "and I need help", "this week", "for the second time", "as usual"]


def tickets(n):
    """Up to 84 different ones."""
    names = list(TOPICS)
    return [
        {"id": f"t{i}", "text": f"{TOPICS[names[i % 3]][i % 4]} {ENDINGS[i % 7]}", "label": names[i % 3]}
        for i in range(n)
    ]


def friedman(n, seed=0, noise=1):
    """Friedman's first problem, on five of six features. `noise` may be a function of the rows."""
    rng = np.random.default_rng(seed)
    x = rng.random((n, 6))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, y + rng.normal(size=n) * (noise(x) if callable(noise) else noise)


def tagged(n, seed=0):
    """Rows with a label for each of their first three features that is above a half."""
    x = np.random.default_rng(seed).random((n, 4))
    return x, [[label for label, value in zip("abc", row, strict=False) if value > 0.5] for row in x]
