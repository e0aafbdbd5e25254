"""A project's labelling config: which of a task's data make a sample, and what its label looks like."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_REGIONS
from liveforest.records import DEFECT, GOOD, Box
from liveforest.replies import Prediction

MAX_CHARACTERS = 2**20
UNNAMED = "$undefined$"  # the key of a task that was imported as a bare file
CONTROLS, OBJECTS = ("Choices", "Number", "Rating", "RectangleLabels"), ("Image", "Text", "Table")
BOXES = "rectanglelabels"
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
        controls.sort(key=lambda each: each.tag == "RectangleLabels")
        self._objects = [each for each in root.iter() if each.tag in OBJECTS and "$" in each.get("value", "")]
        for found, tags in ((controls, CONTROLS), (self._objects, OBJECTS)):
            if not found:
                raise InvalidInput(f"the labelling config needs one of the tags {', '.join(tags)}. Add one.")
        if any(each.tag == "Text" and each.get("valueType") == "url" for each in self._objects):
            raise InvalidInput('a Text with valueType="url" is not fetched. Put the text itself in the task.')
        self._control, self._type = controls[0], controls[0].tag.lower()
        self._choices = {each.get("alias") or each.get("value") for each in self._control.iter("Choice")}
        self._kinds = [each.get("alias") or each.get("value") for each in self._control.iter("Label")]
        several = self._control.get("choice") == "multiple"
        tasks = {"choices": "multilabel" if several else "classification", BOXES: "inspection"}
        self.task = tasks.get(self._type, "regression")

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

    def _values(self, annotation: Mapping[str, Any]) -> list[dict[str, Any]]:
        results = annotation.get("result") or ()
        return [each.get("value", {}) for each in results if each.get("from_name") == self._control.get("name")]

    def regions(self, annotation: Mapping[str, Any]) -> list[Box] | None:
        """Label Studio counts in percent."""
        try:
            corners = [
                (v["x"], v["y"], v["x"] + v["width"], v["y"] + v["height"])
                for v in self._values(annotation)
                if BOXES in v
            ]
            boxes = [[min(1, max(0, edge / 100)) for edge in each] for each in corners]
        except (KeyError, TypeError):
            raise InvalidInput("a rectangle lacks x, y, width or height.") from None
        return [box for box in boxes if box[0] < box[2] and box[1] < box[3]][:MAX_REGIONS] or None

    def label(self, annotation: Mapping[str, Any]) -> Any:
        """None if it was skipped, or says nothing about our control. An image without a box is good."""
        if annotation.get("was_cancelled"):
            return None
        value = next(iter(self._values(annotation)), {}).get(self._type)
        if self._type == BOXES:
            return next(iter(value or ()), DEFECT if self._values(annotation) else GOOD)
        if self.task == "multilabel":
            return value or []
        return next(iter(value or ()), None) if self._type == "choices" else value

    def pre_annotation(self, prediction: Prediction) -> dict[str, Any]:
        names = {"from_name": self._control.get("name"), "to_name": self._control.get("toName"), "type": self._type}
        if self._type == BOXES:
            sureness = max(prediction["probabilities"].values(), default=None)
            return {"result": [{**names, "value": each} for each in self._boxes_in(prediction)], "score": sureness}
        value, score = self._choices_in(prediction) if self._type == "choices" else (self._number_in(prediction), None)
        return {"result": [] if value in (None, []) else [{**names, "value": {self._type: value}}], "score": score}

    def _boxes_in(self, prediction: Prediction) -> list[dict[str, Any]]:
        """A defect of no kind that the config has gets the config's first."""
        kind = [prediction["label"]] if prediction["label"] in self._kinds else self._kinds[:1]
        boxes = ([100 * edge for edge in each["box"]] for each in prediction["regions"])
        return [{"x": x, "y": y, "width": r - x, "height": b - y, "rotation": 0, BOXES: kind} for x, y, r, b in boxes]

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
