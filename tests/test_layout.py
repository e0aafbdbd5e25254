"""The repository's shape: which folder may import which, what is installed, and where the docs lead."""

import ast
import graphlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "core": set(),
    "data": {"core"},
    "forest": {"core", "data"},
    "encoders": {"core", "data"},
    "model": {"core", "data", "forest", "encoders"},
    "store": {"core", "data", "forest", "encoders", "model"},
    "vision": {"core", "data", "forest"},
    "workers": {"core", "data", "forest", "encoders", "model", "store"},
    "service": {"core", "data", "encoders", "model", "store", "workers"},
    "clients": {"core", "data", "store"},
}
MAY_IMPORT_LAZILY = {"service": {"vision"}, "clients": set(MAY_IMPORT)}
FOR_OPEN = {"liveforest.clients", "liveforest.clients.local"}  # which `liveforest.open` imports when it is called
DOES_IO = {"redis", "sqlite3", "httpx", "fastapi"}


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


def package_of(path):
    return ["liveforest", *(part for part in path.parent.relative_to(ROOT).parts if part != "core")]


def breaches(folder, package, source):
    for (top, *rest), lazy in imports(ast.parse(source), package):
        target = rest[0] if rest and rest[0] in MAY_IMPORT else "core"
        allowed = {folder, *MAY_IMPORT[folder], *(MAY_IMPORT_LAZILY.get(folder, ()) if lazy else ())}
        if target not in allowed if top == "liveforest" else folder in ("forest", "model") and top in DOES_IO:
            yield ".".join([top, *rest])


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    for path in (ROOT / folder).rglob("*.py"):
        found = {name.rpartition(".")[0] for name in breaches(folder, package_of(path), path.read_text())}
        assert found == (FOR_OPEN if path == ROOT / "core/__init__.py" else set()), path


def test_no_imports_go_in_a_circle_not_even_lazy_ones():
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    modules = {".".join([*package_of(path), path.stem]).removesuffix(".__init__"): path for path in paths}

    def module_of(parts):
        return next((name for n in range(len(parts), 0, -1) if (name := ".".join(parts[:n])) in modules), None)

    graph = {
        name: {module_of(parts) for parts, _ in imports(ast.parse(path.read_text()), package_of(path))}
        for name, path in modules.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)  # A circle raises, and names itself.


@pytest.mark.parametrize("line", ["from ..store import roles", "def f(): import liveforest.workers", "import redis"])
def test_a_breach_is_seen(line):
    assert list(breaches("forest", ["liveforest", "forest"], line))


def test_every_package_is_installed_and_goes_into_the_image():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [path.parent.relative_to(ROOT) for folder in MAY_IMPORT for path in (ROOT / folder).rglob("__init__.py")]
    assert sorted(listed) == sorted(".".join(["liveforest", *path.parts]).removesuffix(".core") for path in found)
    assert {f"!{folder}" for folder in MAY_IMPORT} <= set((ROOT / ".dockerignore").read_text().split())


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], (
                page,
                anchor,
            )
