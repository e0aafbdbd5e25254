"""The whole loop as separate processes on a real Redis: python -m benchmarks.service --data FOLDER"""

import argparse
import json
import os
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import redis

from tests.processes import ROLES, Deployment, deployed, wait_until

from . import data
from .report import print_table


def _accuracy(deployment: Deployment, model: str, samples: list[dict[str, object]]) -> str:
    predictions = deployment.client.predict_many(model, samples)
    return f"{np.mean([p['label'] == s['label'] for p, s in zip(predictions, samples, strict=True)]):.2%}"


def kills(folder: Path, deployment: Deployment) -> None:
    train, test = data.table(folder, "usps")
    rng, producer = random.Random(0), redis.Redis.from_url(deployment.redis_url)
    victims = rng.sample(ROLES * 6, 6 * len(ROLES))
    malformed = [{"features": "[1, 2"}, {"features": "[1, 2]", "label": "3"}, {"features_f32": "abc", "label": "3"}]
    for turn, role in enumerate(victims):
        time.sleep(rng.uniform(0.5, 4))
        for x, y in zip(*train.take(slice(turn, None, len(victims))), strict=True):
            producer.xadd("liveforest:{usps}:samples", {"features": json.dumps(x.tolist()), "label": str(y)})
        producer.xadd("liveforest:{usps}:samples", malformed[turn % 3])
        time.sleep(rng.uniform(0, 0.1))
        deployment.kill(role)
        deployment.start(role)
    wait_until(lambda: deployment.client.status("usps")["lag"] == 0)
    status = deployment.client.status("usps")
    rows = {
        "samples": [str(len(train.y)), str(status["samples_learned"])],
        "malformed entries and dead letters": [str(len(victims)), str(status["dead_letters"])],
        "test accuracy": [
            "",
            _accuracy(deployment, "usps", [{"features": x, "label": str(y)} for x, y in zip(*test, strict=True)]),
        ],
    }
    print_table(f"usps through {len(victims)} SIGKILLs", ["sent", "in the end"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds tabular/")
    given = parser.parse_args()
    os.environ["LIVEFOREST_CHECKPOINT_INTERVAL_S"] = "1"  # so that some kills fall among checkpoints and trims
    with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as deployment:
        kills(given.data, deployment)


if __name__ == "__main__":
    main()
