"""The repository's shape: which folder may import which, what is installed, and where the docs lead."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BELOW_WORKERS = {"core", "forest", "backbone", "stream"}
MAY_IMPORT = {
    "core": set(),
    "forest": {"core"},
    "backbone": {"core"},
    "stream": {"core"},
    "vision": {"core", "forest"},
    "workers": BELOW_WORKERS,
    "service": BELOW_WORKERS | {"workers"},
    "clients": {"core", "stream"},
}
MAY_IMPORT_LAZILY = {"service": {"vision"}, "clients": set(MAY_IMPORT)}
NOT_IN_THE_FOREST = {"redis", "sqlite3", "httpx", "fastapi"}


def imports(node, package, lazy=False):
    """Each imported name in full, and whether that waits for a function to be called."""
    if isinstance(node, ast.Import):
        yield from ((alias.name.split("."), lazy) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        start = package[: len(package) - node.level + 1] if node.level else []
        yield from (([*start, *filter(None, (node.module or "").split(".")), alias.name], lazy) for alias in node.names)
    lazy |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or "TYPE_CHECKING" in ast.dump(
        getattr(node, "test", ast.Pass())
    )
    for child in ast.iter_child_nodes(node):
        yield from imports(child, package, lazy)


def breaches(folder, package, source):
    for (top, *rest), lazy in imports(ast.parse(source), package):
        target = rest[0] if rest and rest[0] in MAY_IMPORT else "core"
        allowed = {folder, *MAY_IMPORT[folder], *(MAY_IMPORT_LAZILY.get(folder, ()) if lazy else ())}
        if target not in allowed if top == "liveforest" else folder == "forest" and top in NOT_IN_THE_FOREST:
            yield ".".join([top, *rest])


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = ["liveforest", *path.parent.relative_to(ROOT).parts[folder == "core" :]]
        assert not list(breaches(folder, package, path.read_text())), path


@pytest.mark.parametrize("line", ["from ..stream import store", "def f(): import liveforest.workers", "import redis"])
def test_a_breach_is_seen(line):
    assert list(breaches("forest", ["liveforest", "forest"], line))


def test_every_package_is_installed_and_goes_into_the_image():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [path.parent.relative_to(ROOT) for folder in MAY_IMPORT for path in (ROOT / folder).rglob("__init__.py")]
    assert sorted(listed) == sorted(".".join(["liveforest", *path.parts]).removesuffix(".core") for path in found)
    assert {f"!{folder}" for folder in MAY_IMPORT} <= set((ROOT / ".dockerignore").read_text().split())


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], (
                page,
                anchor,
            )
