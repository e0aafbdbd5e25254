"""A project's labelling config: which of a task's data make a sample, and what its label looks like."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

from liveforest.errors import InvalidInput, TooLarge
from liveforest.replies import Prediction

MAX_CHARACTERS = 2**20
UNNAMED = "$undefined$"  # the key of a task that was imported as a bare file
CONTROLS, OBJECTS = ("Choices", "Number", "Rating"), ("Image", "Text", "Table")
VARIABLE = re.compile(r"\$\w+(?:\.\w+|\[\d+\])*")  # such as $ticket.replies[0]


def _look_up(data: Mapping[str, Any], variable: str) -> Any:
    if variable[1:] in data:
        return data[variable[1:]]
    found: Any = data
    for key in re.findall(r"\w+", variable):
        if isinstance(found, list) and key.isdecimal():
            found = found[int(key)] if int(key) < len(found) else None
        else:
            found = found.get(key) if isinstance(found, Mapping) else None
    return found


def _value_of(data: Mapping[str, Any], template: str) -> Any:
    """A variable alone gives its value, and others a text with theirs filled in. None if the task has none of them."""
    if template.startswith("$") and (template[1:] in data or UNNAMED in data):
        return data.get(template[1:], data.get(UNNAMED))
    if VARIABLE.fullmatch(template):
        return _look_up(data, template)
    values = {variable: _look_up(data, variable) for variable in VARIABLE.findall(template)}
    texts = {variable: str(value) for variable, value in values.items() if value not in (None, "")}
    return VARIABLE.sub(lambda match: texts.get(match[0], ""), template) if texts else None


class Config:
    """Its first control gives the label, and all its objects together the sample."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise TooLarge(f"the labelling config is longer than {MAX_CHARACTERS:,} characters. Shorten it.")
        try:
            root = ElementTree.fromstring(text.strip())
        except ElementTree.ParseError as error:
            raise InvalidInput(f"the labelling config is not XML: {error}.") from None
        controls = [each for each in root.iter() if each.tag in CONTROLS and each.get("perRegion") != "true"]
        self._objects = [each for each in root.iter() if each.tag in OBJECTS and "$" in each.get("value", "")]
        for found, tags in ((controls, CONTROLS), (self._objects, OBJECTS)):
            if not found:
                raise InvalidInput(f"the labelling config needs one of the tags {', '.join(tags)}. Add one.")
        if any(each.tag == "Text" and each.get("valueType") == "url" for each in self._objects):
            raise InvalidInput('a Text with valueType="url" is not fetched. Put the text itself in the task.')
        self._control, self._type = controls[0], controls[0].tag.lower()
        self._choices = {each.get("alias") or each.get("value") for each in self._control.iter("Choice")}
        several = self._control.get("choice") == "multiple"
        self.task = "regression" if self._type != "choices" else "multilabel" if several else "classification"

    def content(self, data: Mapping[str, Any], fetch: Callable[[str], bytes | str]) -> dict[str, Any]:
        """The first image, the texts as one, and numbers and tables as columns."""
        item: dict[str, Any] = {}
        texts, features = [], dict[str, Any]()
        for tag in self._objects:
            value = _value_of(data, tag.attrib["value"])
            if value is None or value == "":
                continue
            if tag.tag == "Image":
                item["image"] = item.get("image") or fetch(str(value))
            elif isinstance(value, str):
                texts.append(value)
            else:
                features |= value if isinstance(value, dict) else {tag.attrib["value"][1:]: value}
        return item | ({"text": "\n".join(texts)} if texts else {}) | ({"features": features} if features else {})

    def label(self, annotation: Mapping[str, Any]) -> Any:
        """None if it was skipped, or says nothing about our control."""
        if annotation.get("was_cancelled"):
            return None
        own = (each for each in annotation.get("result") or () if each.get("from_name") == self._control.get("name"))
        value = next(own, dict[str, Any]()).get("value", {}).get(self._type)
        if self.task == "multilabel":
            return value or []
        return next(iter(value or ()), None) if self._type == "choices" else value

    def pre_annotation(self, prediction: Prediction) -> dict[str, Any]:
        value, score = self._choices_in(prediction) if self._type == "choices" else (self._number_in(prediction), None)
        names = {"from_name": self._control.get("name"), "to_name": self._control.get("toName"), "type": self._type}
        return {"result": [] if value in (None, []) else [{**names, "value": {self._type: value}}], "score": score}

    def _choices_in(self, prediction: Prediction) -> tuple[list[str], float | None]:
        """Label Studio refuses a whole batch for one choice that the config lacks."""
        shares, label = prediction.get("probabilities", {}), prediction.get("label")
        is_open = "value" in self._control.attrib  # Each task brings its own choices.
        said = [each for each in prediction.get("labels", [label] if label else []) if is_open or each in self._choices]
        if self.task == "multilabel":
            return said, min((max(share, 1 - share) for share in shares.values()), default=None)
        return said, max(shares.values(), default=None)

    def _number_in(self, prediction: Prediction) -> float | None:
        if (value := prediction.get("value")) is None:
            return None
        if self._type == "rating":
            return max(1, min(int(self._control.get("maxRating", 5)), round(value)))
        least, most = float(self._control.get("min", "-inf")), float(self._control.get("max", "inf"))
        return max(least, min(most, float(f"{value:.6g}")))


config_of = lru_cache(32)(Config)
