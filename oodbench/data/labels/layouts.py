"""The folder layouts of public inspection sets. To read another, add a row to `LAYOUTS`."""

import re
from dataclasses import dataclass
from typing import Literal

Role = Literal["good", "bad", "named", "by_mask", "mask", "unlabelled", "skipped"]


@dataclass(frozen=True)
class Rule:
    """What the images are whose path within a category matches `pattern`, without the suffix and in any case.

    The group `kind` names the defect; with the role "named", it also says whether the image is good. With "by_mask",
    an image is bad if its mask marks anything. A mask belongs to the image that has the same groups `kind` and `name`.
    """

    pattern: str
    role: Role
    split: str = ""

    def match(self, path: str) -> re.Match[str] | None:
        return re.fullmatch(self.pattern, path, re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """A category is in this layout if each of `signs` matches the start of some image's path. The first rule wins."""

    name: str
    signs: tuple[str, ...]
    rules: tuple[Rule, ...]
    split_table: str = ""  # has the columns `image` and `split`, and lies beside the categories
    own_labels: bool = False  # the folders' names are the labels, and the protocol says which are good and bad


_KIND, _NAME = r"(?P<kind>[^/]+)", r"(?P<name>.+)"
_GOOD = "(good|ok|normal)"
_BAD = "(bad|nok|ng|defect|defective)"
_BATCH = f"(?!({_GOOD}|{_BAD})/)[^/]+"
_TRAIN = "(train|training)"
_VALIDATION = "(val|valid|validation)"
_TRAINING = Rule(rf"({_TRAIN}|{_VALIDATION})/{_KIND}/{_NAME}", "named", "train")

LAYOUTS = (
    Layout(
        "MVTec AD 2",
        ("train/good/", "test_public/"),
        (
            _TRAINING,
            Rule(rf"test_public/ground_truth/{_KIND}/{_NAME}", "mask"),
            Rule(rf"test_public/{_KIND}/{_NAME}", "named", "test"),
            Rule(r"test_private.*", "unlabelled"),
        ),
    ),
    Layout(
        "MVTec 3D-AD",
        ("train/good/rgb/", "train/good/xyz/"),
        (
            Rule(rf"(train|validation)/{_KIND}/rgb/{_NAME}", "named", "train"),
            Rule(rf"test/{_KIND}/rgb/{_NAME}", "named", "test"),
            Rule(rf"test/{_KIND}/gt/{_NAME}", "mask"),
            Rule(r".*/xyz/.*", "skipped"),
        ),
    ),
    Layout(  # also MVTec LOCO, MPDD, BTAD, and VisA once it is converted
        "MVTec AD",
        (f"train/{_GOOD}/", "test/"),
        (
            _TRAINING,
            Rule(rf"(test/)?(ground_truth|masks?)/{_KIND}/{_NAME}", "mask"),
            Rule(rf"test/{_KIND}/{_NAME}", "named", "test"),
        ),
    ),
    Layout(
        "VisA",
        ("Data/Images/Normal/",),
        (
            Rule(rf"Data/Images/(?P<kind>Normal)/{_NAME}", "good"),
            Rule(rf"Data/Images/(?P<kind>Anomaly)/{_NAME}", "bad"),
            Rule(rf"Data/Masks/{_KIND}/{_NAME}", "mask"),
        ),
        split_table="split_csv/1cls.csv",
    ),
    Layout(
        "AITEX",
        ("Defect_images/", "NODefect_images/"),
        (
            Rule(r"NODefect_images/.*", "good"),
            Rule(r"Defect_images/(?P<name>[^/]+)", "bad"),
            Rule(rf"Mask_images/{_NAME}", "mask"),
        ),
    ),
    Layout(  # each mask lies beside its image
        "magnetic tiles",
        ("MT_Free/Imgs/",),
        (Rule(r"MT_Free/Imgs/.*", "good"), Rule(rf"MT_{_KIND}/Imgs/{_NAME}", "bad")),
    ),
    Layout(
        "DAGM",
        ("Train/Label/", "Test/"),
        (
            Rule(r"(?P<kind>Train|Test)/Label/(?P<name>.+)", "mask"),
            Rule(rf"(?P<kind>Train)/{_NAME}", "by_mask", "train"),
            Rule(rf"(?P<kind>Test)/{_NAME}", "by_mask", "test"),
        ),
    ),
    Layout(
        "KolektorSDD2",
        (r"train/\d+_GT$", r"test/\d+_GT$"),
        (Rule(r"train/\d+", "by_mask", "train"), Rule(r"test/\d+", "by_mask", "test")),
    ),
    Layout("KolektorSDD", (r"kos\d+/Part\d+_label$",), (Rule(r"(?P<group>kos\d+)/Part\d+", "by_mask"),)),
    Layout(
        "a classifier's data",
        (f"{_TRAIN}/[^/]+/", f"({_VALIDATION}|test|testing)/[^/]+/"),
        (
            Rule(rf"([^/]+/)?(ground_truth|masks?)/{_KIND}/{_NAME}", "mask"),
            Rule(rf"{_TRAIN}/{_KIND}/{_NAME}", "named", "train"),
            Rule(rf"{_VALIDATION}/{_KIND}/{_NAME}", "named", "val"),
            Rule(rf"(test|testing)/{_KIND}/{_NAME}", "named", "test"),
        ),
        own_labels=True,
    ),
    Layout(
        "batches",  # a folder for each day, lot or product
        (f"{_BATCH}/{_GOOD}/", f"{_BATCH}/{_BAD}/"),
        (
            Rule(rf"({_BATCH}/)?(ground_truth|masks?)/({_KIND}/)?{_NAME}", "mask"),
            Rule(rf"{_BATCH}/{_KIND}/{_NAME}", "named"),
            Rule(rf"{_KIND}/{_NAME}", "named"),
        ),
        own_labels=True,
    ),
)

# Any other folder: each subfolder is a label.
PLAIN = Layout(
    "",
    (),
    (
        Rule(r"(ground_truth|masks?)/((?P<kind>[^/]+)/)?(?P<name>.+)", "mask"),
        Rule(rf"{_KIND}/{_NAME}", "named"),
        Rule(_NAME, "named"),
    ),
    own_labels=True,
)
