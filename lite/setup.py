"""Builds liveforest-lite from the folder above, so that code, version and bounds stand once."""

import re
import tomllib
from pathlib import Path

from setuptools import setup

CLIENT = "anyio chardet httpx pydantic pydantic-settings python-dateutil rich typer typing-extensions"
FOREST = "filelock joblib numba numpy pillow platformdirs river safetensors scikit-learn scipy threadpoolctl"
FILES = "numpy openpyxl pandas pi-heif pillow"
EXTRAS = {
    "files": FILES,
    "parquet": "pyarrow",
    "redis": "numpy redis safetensors",
    "forest": FOREST,
    "service": f"{FOREST} {FILES} fastapi prometheus-client python-multipart redis starlette uvicorn",
    "kafka": "confluent-kafka",
}

full = tomllib.loads((Path(__file__).resolve().parent.parent / "pyproject.toml").read_text())
project, layout = full["project"], full["tool"]["setuptools"]
bounds = {re.split(r"[\[>]", each)[0]: each for each in project["dependencies"]}

setup(
    version=project["version"],
    python_requires=project["requires-python"],
    install_requires=[bounds[name] for name in CLIENT.split()],
    extras_require={extra: sorted({bounds[name] for name in names.split()}) for extra, names in EXTRAS.items()},
    entry_points={"console_scripts": [f"{name} = {target}" for name, target in project["scripts"].items()]},
    packages=layout["packages"],
    package_dir={package: f"../{folder}" for package, folder in layout["package-dir"].items()},
    package_data=layout["package-data"],
)
