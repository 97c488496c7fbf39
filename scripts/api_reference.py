"""Writes docs/api.md from the docstrings of the public names: `python scripts/api_reference.py > docs/api.md`."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import oodbench

HEAD = """\
# Python reference

Every name that `import oodbench` offers. The examples also import `torch`, `numpy as np` and `dataclasses.dataclass`.
`oodbench.__version__` is the installed version. This page is generated from the docstrings.
"""
TOPICS = {
    "Running and comparing": "run fit Fitted ModuleBackbone load_run Result compare compute_metrics InputError",
    "On a line": "export load Bundle Verdict Part evaluate update",
    "Writing a detector": "hookimpl Detector scoring Context Batch Outputs Meta Defects Scores Diagram FitData Split "
    "Training Skip Diverged augment precise CompositeDetector Member testing.check testing.assert_conforms "
    "testing.Finding",
    "Patch methods": "PatchDetector join_layers collect_patches heat_maps image_scores linear side_by_side",
    "Other plugins": "Backbone HubFile cached_array Trainer TrainingBatch Metric SampleKind Dataset Records "
    "HubParquet Archive download unpack Locator LocatorData Scene subprocess",
}
TABLE_HEADINGS = {"Args": "Argument", "Attributes": "Attribute", "Raises": "Raises"}
_OWN = ("self", "cls")
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):\n", re.MULTILINE)


def public_names() -> list[str]:
    """Returns every public name, as it is written after `oodbench.`."""
    return [*oodbench.__all__, *(f"testing.{name}" for name in oodbench.testing.__all__)]


def look_up(name: str) -> Any:
    """Returns the object behind one of `public_names`."""
    module = oodbench.testing if name.startswith("testing.") else oodbench
    return getattr(module, name.removeprefix("testing."))


def sections(thing: Any) -> dict[str, str]:
    """Returns the sections of a docstring by their titles. The text before the first is under ""."""
    introduction, *rest = SECTION.split(inspect.cleandoc(thing.__doc__ or "") + "\n")
    titled = {title: textwrap.dedent(body).strip() for title, body in zip(rest[::2], rest[1::2], strict=True)}
    return {"": introduction.strip(), **titled}


def described(section: str) -> dict[str, str]:
    """Returns the entries of a section such as Args, by name."""
    entries = (" ".join(entry.split()).partition(": ") for entry in re.split(r"\n(?=\S)", section))
    return {name: text for name, _, text in entries}


def page() -> str:
    """Returns the whole page."""
    blocks = [HEAD.strip(), "\n".join(_contents())]
    for topic, names in TOPICS.items():
        blocks.append(f"## {topic}")
        for name in names.split():
            blocks += _entry(name, look_up(name))
    return "\n\n".join(blocks) + "\n"


def _contents() -> Iterator[str]:
    yield "| Topic | Names |\n|---|---|"
    for topic, names in TOPICS.items():
        links = [f"[`{name}`](#{_anchor(name)})" for name in names.split()]
        yield f"| {topic} | {', '.join(links)} |"


def _anchor(name: str) -> str:
    return name.lower().replace(".", "")


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(thing):
        call = textwrap.fill(f"oodbench.{name}{_parameters(thing)}", 120, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    for title, body in sections(thing).items():
        if title in TABLE_HEADINGS:
            yield _table(TABLE_HEADINGS[title], described(body))
        elif title == "Example":
            yield f"```pycon\n{body.replace('  # doctest: +SKIP', '')}\n```"
        else:
            yield f"**{title}:** {body}" if title else body
    methods = _methods(thing) if inspect.isclass(thing) else {}
    if methods:
        yield _table("Method or property", methods)


def _methods(cls: type) -> dict[str, str]:
    """Returns the public methods and properties that the class documents, unless it calls them internal."""
    methods = {}
    for name, member in vars(cls).items():
        member = getattr(member, "__func__", member)  # of a class method
        is_property = isinstance(member, property) or hasattr(member, "attrname")
        if name.startswith("_") or not (is_property or inspect.isfunction(member)) or not member.__doc__:
            continue
        texts = [body for title, body in sections(member).items() if title not in ("Example", "Raises")]
        text = " ".join(" ".join(texts).split())
        if not text.startswith("Internal"):
            methods[name if is_property else f"{name}{_parameters(member)}"] = text
    return methods


def _parameters(function: Any) -> str:
    """Returns the signature without `self` and the types, which read differently in each version of Python."""
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name not in _OWN]
    return str(inspect.Signature(bare))


def _table(heading: str, entries: dict[str, str]) -> str:
    lines = [(heading, ""), ("---", "---"), *((f"`{name}`", text) for name, text in entries.items())]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
