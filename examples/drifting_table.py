"""Predict delivery times with intervals, and follow a change: from one day on, the north takes half an hour longer."""

import tempfile

import numpy as np
import pandas as pd

import liveforest

rng = np.random.default_rng(0)


def deliveries(n: int, roadworks: bool) -> pd.DataFrame:
    table = pd.DataFrame({"km": rng.uniform(1, 20, n), "zone": rng.choice(["north", "south"], n)})
    return table.assign(
        minutes=10 + 2 * table["km"] + 30 * roadworks * (table["zone"] == "north") + rng.normal(0, 2, n)
    )


with tempfile.TemporaryDirectory() as folder, liveforest.open(folder) as live:
    live.create("eta", task="regression")
    for roadworks in (False, True):
        live.push("eta", deliveries(800, roadworks), "minutes", wait=True)
        answer = live.predict("eta", {"km": 10, "zone": "north"})
        low, high = answer["interval"]
        print(f"10 km to the north takes {answer['value']:.0f} minutes, and {low:.0f} to {high:.0f} nine times in ten")
    print("The drift was noticed at sample", live.quality("eta")["drifts"][-1]["sample"])
