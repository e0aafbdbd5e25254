"""Replies as a notebook shows them, and predictions as a DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from liveforest.optional import require

from .exchange import Reply
from .summary import summary

MAX_SHOWN = 30  # rows of a table, and items of a list
BAR = 20  # characters, for all
OVERVIEW = ("name", "input", "task", "samples_learned", "accuracy", "rmse", "lag", "error")


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{key}: {each}" for key, each in value.items()]
    if isinstance(value, list):
        value = ", ".join(map(str, value[:MAX_SHOWN])) + (f", … ({len(value)})" if len(value) > MAX_SHOWN else "")
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else escape(str(value))


def _table(caption: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    lines = (f"<tr><th>{_cell(name)}</th>{''.join(f'<td>{_cell(x)}</td>' for x in rest)}</tr>" for name, *rest in rows)
    return f"<table><caption>{escape(caption)}</caption><thead><tr>{head}</tr></thead>{''.join(lines)}</table>"


def _curve(automation: Reply) -> str:
    """A bar for each limit, since notebooks that do not trust a cell remove its drawings."""
    rows = [
        (f"{100 * each['max_error']:g}%", f"{each['share']:.1%}", "█" * round(BAR * each["share"]))
        for each in automation["curve"]
    ]
    return _table("Deciding alone", ("at most wrong", "decided alone", ""), rows) if rows else ""


class ShownStatus(dict[str, Any]):
    def _repr_html_(self) -> str:
        if "models" in self:
            return _table("Models", OVERVIEW, ([each.get(key) for key in OVERVIEW] for each in self["models"]))
        plain = {key: value for key, value in self.items() if key not in ("name", "forest", "tuning")}
        return _table(self["name"], (), ((key, value) for key, value in plain.items() if value not in (None, [], {})))


class ShownQuality(dict[str, Any]):
    def _repr_html_(self) -> str:
        figures = [(key, x) for key, x in self.items() if isinstance(x, int | float)]
        tables = [_table("Quality", (), summary(self)), _curve(self["automation"]), _table("Scores", (), figures)]
        names = sorted(self["classes"], key=lambda name: -self["classes"][name]["support"])[:MAX_SHOWN]
        if names:
            caption = "Classes" if len(names) == len(self["classes"]) else f"The {MAX_SHOWN} commonest classes"
            fields = list(dict.fromkeys(key for name in names for key in self["classes"][name] if key != "curve"))
            rows = ([name, *map(self["classes"][name].get, fields)] for name in names)
            tables.append(_table(caption, ["", *fields], rows))
        if confusion := self["confusion"]:
            rows = ([name, *(confusion.get(name, {}).get(said) for said in names)] for name in names)
            tables.append(_table("Labels down, predictions across", ["", *names], rows))
        return "".join(tables)


def predictions_frame(predictions: Sequence[Reply], index: Any = None) -> Any:
    """`interval` becomes the columns low and high, and each class's probability a column `p(CLASS)`."""
    require("pandas", "a DataFrame")
    import pandas as pd

    def row(prediction: Reply) -> Reply:
        own = {key: value for key, value in prediction.items() if key not in ("probabilities", "interval")}
        if "interval" in prediction:
            own["low"], own["high"] = prediction["interval"] or (float("nan"),) * 2
        return own | {f"p({label})": share for label, share in prediction.get("probabilities", {}).items()}

    frame = pd.DataFrame(map(row, predictions), index=index)
    shares = sorted(name for name in frame if name.startswith("p("))
    return frame[[*frame.columns.drop(shares), *shares]]
