"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def _known_encoding(name: str | None) -> str | None:
    from oodbench.protocol.schema import known_encoding

    try:
        return name and known_encoding(name)
    except ValueError as error:
        raise BadParameter(str(error)) from error


Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="Load a plugin file; may be repeated.")
]
Profile = Annotated[str | None, Option(help="Such as smoke, quick (the default) or paper.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a dotted key; may be repeated.")
]
Data = Annotated[Path | None, Option("--data", help="Folder of local data sets. Default: OODBENCH_DATA.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. Default: the best one present.")]
Offline = Annotated[bool, Option("--offline", help="Download no data sets.")]
NoHeader = Annotated[bool, Option("--no-header", help="The table has no header; its columns are 1, 2 and so on.")]
Encoding = Annotated[
    str | None, Option(callback=_known_encoding, help="A table's encoding, such as gbk, if it is not UTF-8.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
FileColumn = Annotated[str | None, Option(metavar="NAME", help="The table's column of file names, if not found.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The table's column of labels, if not found.")]
GroupColumn = Annotated[
    str | None, Option(metavar="NAME", help="The table's column that says which part an image shows, if not found.")
]
BundleFile = Annotated[Path, Argument(help="A bundle or an ONNX file from `oodbench export`.")]
Good = Annotated[
    list[str] | None, Option(metavar="A,B", help="The labels or subfolders that mean good; may be repeated.")
]
Bad = Annotated[list[str] | None, Option(metavar="A,B", help="Those that mean bad, if their names do not say so.")]
Unlabelled = Annotated[list[str] | None, Option(metavar="A,B", help="Those to leave out.")]
Annotations = Annotated[
    str | None, Option(metavar="FORMAT", help="labelme, coco, voc or yolo, if there are several; none to ignore them.")
]
GroupPattern = Annotated[
    str | None, Option(metavar="REGEX", help="Finds the part in each file's name, such as '^(.+)_'.")
]


def listed(given: str | list[str] | None) -> list[str]:
    """Returns the words of an option such as `a,b`, from every time that it was given."""
    text = given if isinstance(given, str) else ",".join(given or ())
    return [word.strip() for word in text.split(",") if word.strip()]
