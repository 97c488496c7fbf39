"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
