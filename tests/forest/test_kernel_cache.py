"""Kernels are compiled once, and again only for a change to their code."""

import os
import subprocess
import sys

KERNELS = """
from liveforest.forest.kernels.jit import kernel
from .constants import FACTOR

@kernel
def scaled(x):
    'Its documentation.'
    return x * FACTOR
"""
PROGRAM = "import logging; logging.basicConfig(level='INFO'); from own.kernels import scaled; print(scaled(2))"


def test_processes_share_one_compilation_which_outlasts_prose_but_not_a_constant(tmp_path):
    def run(n_processes):
        options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        started = [subprocess.Popen([sys.executable, "-B", "-c", PROGRAM], **options) for _ in range(n_processes)]
        outputs = [each.communicate()[0] for each in started]
        return {each.split()[-1] for each in outputs}, sum("Compiling kernel 1, scaled" in each for each in outputs)

    (package := tmp_path / "own").mkdir()
    (package / "kernels.py").write_text(KERNELS)
    (package / "constants.py").write_text("FACTOR = 3")
    assert run(3) == ({"6"}, 1)
    (package / "kernels.py").write_text("# A comment\n\n" + KERNELS.replace("Its", "Other"))
    assert run(1) == ({"6"}, 0)
    (package / "constants.py").write_text("FACTOR = 4")
    assert run(1) == ({"8"}, 1)
