"""anomalib's PatchCore with its defaults, for `benchmarks.inspection`. It runs in an environment of its own.

It reads two lists of paths as JSON, good images and test images, and prints its scores and what they cost.
"""

import json
import resource
import sys
import time

import torch
from anomalib.models import Patchcore
from PIL import Image
from torchvision.transforms.functional import to_tensor


def main() -> None:
    (good, test), patchcore = json.load(sys.stdin), Patchcore()
    model = patchcore.model

    def run(path: str) -> object:
        with torch.no_grad():
            return model(patchcore.pre_processor.transform(to_tensor(Image.open(path).convert("RGB"))[None]))

    started = time.perf_counter()
    model.train()
    for path in good:
        run(path)
    model.subsample_embedding(patchcore.coreset_sampling_ratio)
    model.eval()
    fitted = time.perf_counter()
    scores = [float(run(path).pred_score) for path in test]
    times = {"fit_s": fitted - started, "each_s": (time.perf_counter() - fitted) / len(test)}
    print(json.dumps({"scores": scores, "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, **times}))


if __name__ == "__main__":
    main()
