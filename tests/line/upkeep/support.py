"""Helpers for the tests of `evaluate` and `update`."""

import oodbench
from tests.line.export.support import brief
from tests.support.line import PLUGINS

STICKER = (10, 10, 30, 30)  # on parts that are good all the same


def update(old="b.ood", out="new.ood", **options):
    return oodbench.update(old, out, plugins=PLUGINS, quiet=True, device="cpu", **options)


def on_the_backbone(name, **params):
    entry = brief(name)
    return entry | {"backbone": "net", "params": entry["params"] | params}
