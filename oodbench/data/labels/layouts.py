"""The folder layouts of public inspection sets. To read another, add one to `LAYOUTS`."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["good", "bad", "named", "by_mask", "mask", "unlabelled", "skipped"]


@dataclass(frozen=True)
class PathRule:
    """Says what the images are whose paths match a pattern.

    Attributes:
        pattern: Matches a whole path within a category, without its suffix and in any case. Its group `kind` names
            the defect, `part` the part, and `batch` the day, lot or product. A mask belongs to the image that has the
            same `kind` and `name`.
        role: With "named", `kind` also says whether an image is good. With "by_mask", an image is bad if its mask
            marks anything. The other roles say what the images are.
        split: The side of the set's own split, if it has one.
    """

    pattern: str
    role: Role
    split: str = ""


@dataclass(frozen=True)
class Layout:
    """One way to arrange the images of a category in folders.

    Attributes:
        name: What `init` calls it.
        signs: A category is in this layout if each of these patterns matches the start of some image's path.
        rules: The first that matches an image counts. An image that none matches is unlabelled.
        split_table: Lies beside the categories. Its columns `image` and `split` replace the rules' splits.
        own_labels: The folders' names are the labels, and the protocol says which are good and bad.
        least_folders: In how many of the category's subfolders each sign must be found.
    """

    name: str
    signs: tuple[str, ...]
    rules: tuple[PathRule, ...]
    split_table: str = ""
    own_labels: bool = False
    least_folders: int = 1


_KIND = r"(?P<kind>[^/]+)"
_NAME = r"(?P<name>.+)"
_GOOD = "(good|ok|normal)"
_BAD = "(bad|nok|ng|defect|defective)"
_BATCH = f"(?!({_GOOD}|{_BAD})/)[^/]+"  # a folder of any other name
_TRAIN = "(train|training)"
_VALIDATION = "(val|valid|validation)"
_TRAINING_IMAGES = PathRule(rf"({_TRAIN}|{_VALIDATION})/{_KIND}/{_NAME}", "named", "train")
_IN_BATCHES = (
    PathRule(rf"({_BATCH}/)?(ground_truth|masks?)/({_KIND}/)?{_NAME}", "mask"),
    PathRule(rf"(?P<batch>{_BATCH})/{_KIND}/{_NAME}", "named"),
    PathRule(rf"{_KIND}/{_NAME}", "named"),
)

LAYOUTS = (
    Layout(
        "MVTec AD 2",
        ("train/good/", "test_public/"),
        (
            _TRAINING_IMAGES,
            PathRule(rf"test_public/ground_truth/{_KIND}/{_NAME}", "mask"),
            PathRule(rf"test_public/{_KIND}/{_NAME}", "named", "test"),
            PathRule(r"test_private.*", "unlabelled"),
        ),
    ),
    Layout(
        "MVTec 3D-AD",
        ("train/good/rgb/", "train/good/xyz/"),
        (
            PathRule(rf"(train|validation)/{_KIND}/rgb/{_NAME}", "named", "train"),
            PathRule(rf"test/{_KIND}/rgb/{_NAME}", "named", "test"),
            PathRule(rf"test/{_KIND}/gt/{_NAME}", "mask"),
            PathRule(r".*/xyz/.*", "skipped"),
        ),
    ),
    Layout(  # also MVTec LOCO, MPDD, BTAD, and VisA once it is converted
        "MVTec AD",
        (f"train/{_GOOD}/", "test/"),
        (
            _TRAINING_IMAGES,
            PathRule(rf"(test/)?(ground_truth|masks?)/{_KIND}/{_NAME}", "mask"),
            PathRule(rf"test/{_KIND}/{_NAME}", "named", "test"),
        ),
    ),
    Layout(
        "VisA",
        ("Data/Images/Normal/",),
        (
            PathRule(rf"Data/Images/(?P<kind>Normal)/{_NAME}", "good"),
            PathRule(rf"Data/Images/(?P<kind>Anomaly)/{_NAME}", "bad"),
            PathRule(rf"Data/Masks/{_KIND}/{_NAME}", "mask"),
        ),
        split_table="split_csv/1cls.csv",
    ),
    Layout(
        "AITEX",
        ("Defect_images/", "NODefect_images/"),
        (
            PathRule(r"NODefect_images/.*", "good"),
            PathRule(r"Defect_images/(?P<name>[^/]+)", "bad"),
            PathRule(rf"Mask_images/{_NAME}", "mask"),
        ),
    ),
    Layout(  # each mask lies beside its image
        "magnetic tiles",
        ("MT_Free/Imgs/",),
        (PathRule(r"MT_Free/Imgs/.*", "good"), PathRule(rf"MT_{_KIND}/Imgs/{_NAME}", "bad")),
    ),
    Layout(
        "DAGM",
        ("Train/Label/", "Test/"),
        (
            PathRule(r"(?P<kind>Train|Test)/Label/(?P<name>.+)", "mask"),
            PathRule(rf"(?P<kind>Train)/{_NAME}", "by_mask", "train"),
            PathRule(rf"(?P<kind>Test)/{_NAME}", "by_mask", "test"),
        ),
    ),
    Layout(
        "KolektorSDD2",
        (r"train/\d+_GT$", r"test/\d+_GT$"),
        (PathRule(r"train/\d+", "by_mask", "train"), PathRule(r"test/\d+", "by_mask", "test")),
    ),
    Layout("KolektorSDD", (r"kos\d+/Part\d+_label$",), (PathRule(r"(?P<part>kos\d+)/Part\d+", "by_mask"),)),
    Layout(
        "a classifier's data",
        (f"{_TRAIN}/[^/]+/", f"({_VALIDATION}|test|testing)/[^/]+/"),
        (
            PathRule(rf"([^/]+/)?(ground_truth|masks?)/{_KIND}/{_NAME}", "mask"),
            PathRule(rf"{_TRAIN}/{_KIND}/{_NAME}", "named", "train"),
            PathRule(rf"{_VALIDATION}/{_KIND}/{_NAME}", "named", "val"),
            PathRule(rf"(test|testing)/{_KIND}/{_NAME}", "named", "test"),
        ),
        own_labels=True,
    ),
    # A folder for each day, lot or product. Those may have no bad images, or name each kind of defect.
    Layout("", (f"{_BATCH}/{_GOOD}/", f"{_BATCH}/{_BAD}/"), _IN_BATCHES, own_labels=True),
    Layout("", (f"{_BATCH}/{_GOOD}/",), _IN_BATCHES, own_labels=True, least_folders=2),
)

# Any other folder: each subfolder is a label.
PLAIN = Layout(
    "",
    (),
    (
        PathRule(r"(ground_truth|masks?)/((?P<kind>[^/]+)/)?(?P<name>.+)", "mask"),
        PathRule(r"(.+/)?Segmentation(Class|Object)[^/]*/.+", "skipped"),  # Pascal VOC's pictures of its annotations
        PathRule(rf"{_KIND}/{_NAME}", "named"),
        PathRule(_NAME, "named"),
    ),
    own_labels=True,
)
