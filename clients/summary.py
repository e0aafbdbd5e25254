"""A model's quality in words, for the terminal and the notebook."""

from .exchange import Reply

Lines = list[tuple[str, str]]  # what, and its figure
SHOWN_LIMITS = (0.01, 0.02, 0.03, 0.05, 0.1)


def _right(report: Reply) -> str:
    if report.get("rmse") is not None:
        return f"RMSE {report['rmse']:.4g}"
    if report.get("macro_f1") is not None:
        return f"macro F1 {report['macro_f1']:.1%}"
    if report.get("accuracy_interval"):
        return "{:.1%}, from {:.1%} to {:.1%}".format(report["accuracy"], *report["accuracy_interval"])
    return "not known yet"


def summary(report: Reply) -> Lines:
    alone, traffic = report["automation"], report["traffic"]
    limit = f"at most {100 * alone['max_error']:g}% wrong" if alone["max_error"] else "no limit on the error"
    lines = [("Right now", _right(report)), ("Decided alone", f"{alone['share']:.1%}, with {limit}")]
    if alone["error"] is not None:
        lines.append(
            ("Wrong of those", "{error:.1%}, and below {error_bound:.1%} with 90% confidence".format_map(alone))
        )
    if alone["note"]:
        lines.append(("Why not more", alone["note"]))
    if alone["max_error"] or alone["audits"]:
        lines.append(("Waiting for a person", "{passed} passed on, {audits} to audit".format_map(alone)))
    gain = {True: "still help", False: "help little", None: "too few to tell"}[report["more_labels"]["help"]]
    lines.append(("More labels", gain))
    if traffic:
        names = ", ".join(repr(each["name"]) for each in traffic["columns"])
        right = "" if traffic["accuracy"] is None else f"; about {traffic['accuracy']:.1%} right if their meaning holds"
        lines.append(("Latest inputs", (f"unfamiliar in {names}" if names else "familiar") + right))
    return lines


def curve_lines(report: Reply) -> Lines:
    points = (each for each in report["automation"]["curve"] if each["max_error"] in SHOWN_LIMITS)
    return [(f"With at most {each['max_error']:.0%} wrong", f"{each['share']:.1%} alone") for each in points]
