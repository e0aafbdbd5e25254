"""Every command that the manual shows with its output prints that output, and no output is shown in any other way."""

import ast
import re

import pytest
from manual import FENCE, PAGES, SCRIPT, Terminal, blocks, steps, text_of
from processes import RedisServer

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import Settings

# A page that tells its reader to use the model of another is run after that one.
BUILDS_ON = {
    "docs/how-to/back-up-and-recover.md": "README.md",
    "docs/how-to/correct-labels.md": "README.md",
    "docs/how-to/trust-predictions.md": "docs/how-to/push-files.md",
    "docs/reference/errors-and-limits.md": "README.md",
    "docs/reference/samples.md": "docs/how-to/push-files.md",
}
# Runs on one machine agree to the last digit. Another processor may round differently, above all in a backbone.
TOLERANCE, TOLERANCE_WITH_IMAGES = 0.001, {"docs/tutorial.md": 0.01}
FRACTION = re.compile(r"\d+\.\d+(?:e-\d+)?")
VARYING = {
    r"(?m)^Still waiting\..*\n": "",  # which a push prints if a download or the machine is slow
    r'(?<=_at": )[\d.]+': "TIME",
    r"lf_[\w-]{32,}": "KEY",
}
FAILING = re.compile(r"(?m)^(Error:|UNSAFE) ")

PROGRAMS = {"curl", "docker", "echo", "export", "kubectl", "liveforest", "make", "pip", "python", "sqlite3"}
INPUTS = {"csv", "redis"}
PAGES_WITH_TEXT = {"docs/reference/commands.md", "docs/explanation/architecture.md"}  # usage lines, and a diagram
OUTPUT_IN_A_COMMENT = re.compile(
    r"""(?m)(^|\s)# *([-=]?>|[{\[("']|-?[\d.]+$|(True|False|None)$|(?i:prints|output)\b)"""
)


def wording(output):
    """All but the fractions and what varies. Whole numbers stay, and so must be equal."""
    return [line.rstrip() for line in FRACTION.sub("FRACTION", steady(output)).splitlines()]


def fractions(output):
    return [float(fraction) for fraction in FRACTION.findall(steady(output))]


def steady(output):
    for pattern, replacement in VARYING.items():
        output = re.sub(pattern, replacement, output)
    return output


def check(terminal, text, tolerance=TOLERANCE):
    for language, source, shown in steps(text):
        status, printed = terminal.run(language, source)
        context = f"{source}\nprinted:\n{printed}"
        assert (status, wording(printed)) == (1 if FAILING.search(shown) else 0, wording(shown)), context
        assert fractions(printed) == pytest.approx(fractions(shown), abs=tolerance), context


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """With the default backbone, as a reader has it."""
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0)) as url:
        yield url


@pytest.fixture(scope="module")
def addresses(url, tmp_path_factory):
    """What stands in for each address that the manual gives. This Redis is its own, so that it has no settings."""
    service = url.removeprefix("http://")
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        redis.client.config_set("save", "3600 1")  # Other tests do without snapshots, but the default has them.
        yield {"localhost:8000": service, "127.0.0.1:8000": service, "redis://localhost:6379": redis.url}


@pytest.fixture
def terminal(url, addresses, tmp_path, monkeypatch):
    """In an empty folder, and with no model that knows anything."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIVEFOREST_URL", url)
    yield Terminal(monkeypatch, addresses)
    with Client(url) as client:
        for model in client.status()["models"]:
            client.delete(model["name"])
            client.create(model["name"])  # A deleted name would refuse the next page's pushes.


@pytest.mark.parametrize("page", [page for page in PAGES if list(steps(text_of(page)))])
def test_the_page_prints_what_it_shows(page, terminal, tmp_path):
    if page in BUILDS_ON:
        check(terminal, text_of(BUILDS_ON[page]))
    check(terminal, text_of(page), TOLERANCE_WITH_IMAGES.get(page, TOLERANCE))
    for report in re.findall(r"(?m)^Wrote (\S+-evaluation\.html)", text_of(page)):
        assert "Confusion matrix" in (tmp_path / report).read_text()


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ echo 0.996\n0.799",
        "console\n$ echo 20\n21",
        "console\n$ echo a",
        "console\n$ false",
        "pycon\n>>> 1\n2",
    ],
)
def test_wrong_output_is_noticed(block, monkeypatch):
    with pytest.raises(AssertionError):
        check(Terminal(monkeypatch, {}), f"```{block}\n```")


def is_only_python(block):
    """A line that does nothing but give a literal, or that is no Python at all, is output."""
    try:
        body = ast.parse(block).body
    except SyntaxError:
        return False
    return all(
        any(isinstance(node, ast.Call) for node in ast.walk(each)) for each in body if isinstance(each, ast.Expr)
    )


def is_only_commands(block):
    lines = re.sub(r"""(?m)(^|\s)#.*|'[^']*'|"[^"]*"|\\\n""", "_", block).splitlines()
    return all(line.split()[0].rpartition("/")[2] in PROGRAMS for line in lines if line.strip("_ "))


def unchecked(text, inputs=INPUTS):
    """The blocks that may hold output which `steps` does not give."""
    yield from re.findall(r"(?m)(?<=\n\n) {4}.*|<pre\b.*|.*```.*", FENCE.sub("", text))
    for language, block in blocks(text):
        if language in ("console", "pycon"):
            is_checked = block.startswith("$ " if language == "console" else ">>> ") and (
                language == "console" or "\n\n" not in block  # Output ends at an empty line there.
            )
        elif language in ("sh", "python"):
            is_input = is_only_python if language == "python" else is_only_commands
            is_checked = SCRIPT.fullmatch(block) or (is_input(block) and not OUTPUT_IN_A_COMMENT.search(block))
        else:
            is_checked = language in inputs
        if not is_checked:
            yield block


def test_no_page_shows_output_that_is_not_checked():
    found = {
        page: list(unchecked(text_of(page), INPUTS | {"text"} if page in PAGES_WITH_TEXT else INPUTS)) for page in PAGES
    }
    assert {page: blocks for page, blocks in found.items() if blocks} == {}, "Show output in a console or pycon block."


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nliveforest push a b\nPushed 2 samples.\n```",
        "```sh\n$ liveforest models\n```",
        '```python\nclient.predict("a", [1])  # {"label": "b"}\n```',
        '```python\nclient.predict("a", [1])\n{"label": "b"}\n```',
        "```python\n>>> 1\n1\n```",
        '```json\n{"label": "b"}\n```',
        "1. Then:\n\n   ```text\n   Pushed 2 samples.\n   ```",
        "```console\nPushed 2 samples.\n```",
        "It prints:\n\n    Pushed 2 samples.",
    ],
)
def test_unchecked_output_is_noticed(text):
    assert list(unchecked(text))
