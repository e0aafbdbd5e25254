"""The manual's code blocks, and a terminal that types them in."""

import doctest
import io
import re
import shlex
import subprocess
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
FENCE = re.compile(r"(?ms)^( *)(```|~~~)([^\n]*)\n(.*?)^ *\2$")
SCRIPT = re.compile(r"(?s)python - <<'END'\n(.*)END\n")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(text):
    """The language and the lines of each fenced block."""
    return [(language, re.sub(f"(?m)^{indent}", "", block)) for indent, _, language, block in FENCE.findall(text)]


def commands(block):
    """Each command of a console block, and its output. A command goes on while a quote is open or after a backslash."""
    return re.findall(r"""(?m)^\$ ((?:'[^']*'|"[^"]*"|\\\n|[^\n])*)\n((?:(?!\$ ).*\n)*)""", block)


def steps(text):
    """What a reader types, in order: its language, its source, and the output that is shown for it."""
    for language, block in blocks(text):
        if language == "console":
            yield from (("sh", command, shown) for command, shown in commands(block))
        elif language == "pycon":
            yield from (("pycon", each.source, each.want) for each in doctest.DocTestParser().get_examples(block))
        elif script := SCRIPT.fullmatch(block):
            yield "python", script[1], ""


class _Screen(io.StringIO):
    """Keeps what one thread prints. The service's threads are in this process too, but a reader does not see theirs."""

    def __init__(self):
        super().__init__()
        self._thread = threading.get_ident()

    def write(self, text):
        return super().write(text) if threading.get_ident() == self._thread else len(text)


class Terminal:
    """Python and `liveforest` run in this process, since starting them would take most of the time."""

    def __init__(self, monkeypatch, addresses):
        self._monkeypatch, self._addresses, self._names = monkeypatch, addresses, {}

    def run(self, language, source):
        """The exit status, and all that was printed."""
        for shown, real in self._addresses.items():
            source = source.replace(shown, real)
        screen = _Screen()
        with redirect_stdout(screen), redirect_stderr(screen):
            if language == "sh":
                return self._shell(source), screen.getvalue()
            exec(compile(source, "<manual>", "single" if language == "pycon" else "exec"), self._names)
            return 0, screen.getvalue()

    def _shell(self, line):
        if exported := re.fullmatch(r"export (\w+)=(\S+)", line):
            self._monkeypatch.setenv(*exported.groups())
            return 0
        if not line.startswith("liveforest "):
            return _bash(line)
        command, _, pipeline = line.partition(" | ")
        with redirect_stdout(_Screen() if pipeline else sys.stdout) as output:
            status = self._liveforest(shlex.split(command))
        return status or (_bash(pipeline, output.getvalue()) if pipeline else 0)

    def _liveforest(self, arguments):
        self._monkeypatch.setattr(sys, "argv", arguments)
        try:
            _main()
        except SystemExit as end:
            return end.code
        return 0


_main = entry_points(group="console_scripts")["liveforest"].load()


def _bash(line, given=""):
    line = line.replace("curl ", "curl --silent --show-error ")  # In a terminal it shows no progress either.
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 300}
    result = subprocess.run(["bash", "-o", "pipefail", "-c", line], input=given, **options)
    print(result.stdout, end="")
    return result.returncode
