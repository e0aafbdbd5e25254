"""Numbers as people and spreadsheets write them: with separators, a currency, a percent sign or a unit."""

import re
import unicodedata
from typing import NamedTuple

MAX_LENGTH = 400
PLAIN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
CURRENCY = re.compile(r"(?:R|US|A|C)?[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY")
# A unit that touches its number must be one of these, since 12A is more likely a seat or a flat.
_TOUCHING = r"%|°[CF]?|[mk]?g|lbs?|oz|[mck]?m|ft|in|mi|m?[lL]|m?s|min|h|[kKMGT]B|[kMG]?Hz|k?Wh?|mph|km/h"
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{CURRENCY.pattern})? ?(?P<inner>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)"
    rf"(?: ?(?P<after>{CURRENCY.pattern}|{_TOUCHING})| (?P<word>[^\W\d_]{{1,12}}(?:/[^\W\d_]{{1,4}})?[23]?))?"
    r"(?P<last>-?)"
)
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([,' ])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.' ])\d{3}(\2\d{3})*)(,\d+)?([eE][-+]?\d+)?")
_ADDRESS = re.compile(r"\d+(\.\d+){3}")


class Numeral(NamedTuple):
    """What a text stands for with each decimal mark, if anything. 1,200 has two meanings."""

    with_point: float | None
    with_comma: float | None
    unit: str = ""

    @property
    def decimal(self) -> str | None:
        """The mark that it proves its writer to use."""
        return "." if self.with_comma is None else "," if self.with_point is None else None


def read_numeral(text: str) -> Numeral | None:
    if len(text) > MAX_LENGTH:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = f"-{text[1:-1]}"
    match = _DRESSED.fullmatch(text)
    if not match:
        return Numeral(float(text), None) if PLAIN.fullmatch(text) else None
    digits, units = match["digits"], [unit for unit in match.group("before", "after", "word") if unit]
    sign = "".join(match.group("sign", "inner", "last"))
    if len(units) > 1 or len(sign) > 1 or _ADDRESS.fullmatch(digits):
        return None
    bare, unit = sign + digits.replace(" ", "").replace("'", ""), "".join(units)
    point = _number(bare.replace(",", ""), unit) if _WITH_POINT.fullmatch(digits) else None
    comma = _number(bare.replace(".", "").replace(",", "."), unit) if _WITH_COMMA.fullmatch(digits) else None
    if point is not None and point != comma and match["before"] in ("$", "£", "¥"):
        comma = None  # No price has three decimals where these stand in front.
    return None if point is None and comma is None else Numeral(point, comma, unit)


def _number(digits: str, unit: str) -> float:
    """A percentage is the share that a spreadsheet holds for it, to the last bit."""
    if unit != "%":
        return float(digits)
    return float(digits) / 100 if "e" in digits.lower() else float(f"{digits}e-2")
