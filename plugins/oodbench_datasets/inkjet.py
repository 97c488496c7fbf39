"""Synthetic inkjet prints, in the layout and with the feature names of FTI_Zer0P. Label 1 is good."""

import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

import oodbench

WIDTH = 384
HEIGHT = 216
FINE = 3  # a print is drawn so many times as large, and then reduced
# The centre of each feature, in pixels.
TEMPLATES = {
    "A": {"e.rought1": (80, 108), "dist.1": (195, 108), "e.rought2": (305, 108)},
    "B": {"e.rought2": (120, 108), "e.rought3": (260, 108)},
    "C": {"angle": (110, 58), "dist.6": (275, 58), "dots": (110, 158), "e.rought4": (275, 158)},
}

Random = np.random.Generator
Shape = Callable[[Random, float], list[np.ndarray]]  # from a defect's severity (0 to 1) to polygons around the origin


def _outline(corners: list[tuple[float, float]], random: Random, roughness: float = 0.3) -> np.ndarray:
    """Returns a polygon whose points, about two pixels apart, stray by `roughness` pixels."""
    start = np.array(corners, float)
    sides = zip(start, np.roll(start, -1, axis=0), strict=True)
    points = np.concatenate([np.linspace(a, b, int(np.hypot(*(b - a)) / 2) + 1, endpoint=False) for a, b in sides])
    return points + random.normal(0, roughness, points.shape)


def _bar(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x + across * width / 2, y + down * height / 2) for across, down in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def _edge(corners: list[tuple[float, float]]) -> Shape:
    return lambda random, severity: [_outline(corners, random, random.uniform(0.2, 0.4) + 0.6 * severity)]


def _distance(gap: float, upright: bool) -> Shape:
    def draw(random: Random, severity: float) -> list[np.ndarray]:
        offset = 6 + (gap + random.normal(0, 0.6) + random.choice([-6, 6]) * severity) / 2
        bars = [_outline(_bar(side * offset, 0, 12, 52), random) for side in (-1, 1)]
        return bars if upright else [bar[:, ::-1] for bar in bars]

    return draw


def _angle(random: Random, severity: float) -> list[np.ndarray]:
    opening = 60 + random.normal(0, 1.2) + random.choice([-14, 14]) * severity
    return [_outline(_bar(28, 0, 56, 8), random) @ _turn(-degrees) + (-28, 22) for degrees in (0, opening)]


def _dots(random: Random, severity: float) -> list[np.ndarray]:
    """A defect is a dot that has shrunk or is missing."""
    radii = random.normal(3, 0.2, 25)
    radii[random.integers(25)] *= max(0, 1 - 1.4 * severity)
    circle = np.array([(np.cos(turn), np.sin(turn)) for turn in np.linspace(0, 2 * np.pi, 12)])
    return [radius * circle + 11 * (np.array(divmod(i, 5)) - 2) for i, radius in enumerate(radii) if radius]


def _turn(degrees: float) -> np.ndarray:
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


# With the share of bad rows, which differs by feature as it does in the real data.
FEATURES: dict[str, tuple[Shape, float]] = {
    "angle": (_angle, 0.15),
    "dist.1": (_distance(10, upright=True), 0.2),
    "dist.6": (_distance(26, upright=False), 0.2),
    "dots": (_dots, 0.4),
    "e.rought1": (_edge(_bar(0, 0, 68, 30)), 0.55),
    "e.rought2": (_edge(_bar(0, 0, 30, 68)), 0.3),
    "e.rought3": (_edge([(-28, -28), (0, -28), (0, 0), (28, 0), (28, 28), (-28, 28)]), 0.55),
    "e.rought4": (_edge([(0, -26), (30, 26), (-30, 26)]), 0.3),
}


def print_one(template: str, random: Random) -> tuple[Image.Image, list[list[object]]]:
    """Returns a photograph, and the label, name, template and box of each feature on it."""
    ink = Image.new("L", (FINE * WIDTH, FINE * HEIGHT))
    draw = ImageDraw.Draw(ink)
    centre = np.array([WIDTH, HEIGHT]) / 2
    turn = _turn(random.normal(0, 1.5))
    shift = random.uniform(-12, 12, 2)
    rows: list[list[object]] = []
    for feature, place in TEMPLATES[template].items():
        shape, bad_share = FEATURES[feature]
        severity = random.uniform(0.3, 1) * (random.random() < bad_share)
        polygons = [(polygon + place - centre) @ turn + centre + shift for polygon in shape(random, severity)]
        for polygon in polygons:
            draw.polygon((FINE * polygon).ravel().tolist(), 255)
        points = np.concatenate(polygons)
        box = np.concatenate([points.min(0) - 2, points.max(0) + 2]) + random.normal(0, 0.7, 4)
        rows.append([int(not severity), feature, template, *box.clip(0, [WIDTH, HEIGHT] * 2).round(1).tolist()])
    return _photograph(ink, random), rows


def _photograph(ink: Image.Image, random: Random) -> Image.Image:
    """Returns the print as a camera sees it: a little blurred, unevenly lit, and with noise."""
    blur = ImageFilter.GaussianBlur(random.uniform(0.4, 0.8))
    cover = np.asarray(ink.reduce(FINE).filter(blur)) / 255
    y, x = np.mgrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    light = random.uniform(150, 215) * (1 + random.normal(0, 0.06) * x + random.normal(0, 0.06) * y)
    darkness = random.uniform(0.6, 0.85)
    noise = random.normal(0, random.uniform(2, 7), cover.shape)
    pixels = light * (1 - darkness * cover) + noise
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


class InkjetPrints(oodbench.Dataset):
    """Generates photographs of the three templates in turn, and a table with a row for each feature."""

    def generate(self, folder: Path, count: int, seed: int) -> None:
        (folder / "images").mkdir()
        with (folder / "metadata.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["file_name", "label", "feature", "template", "x1", "y1", "x2", "y2"])
            for number in range(count):
                image, rows = print_one("ABC"[number % 3], np.random.default_rng([seed, number]))
                name = f"images/synthetic_{number:04}.png"
                image.save(folder / name, compress_level=1)
                table.writerows([name, *row] for row in rows)


INKJET_PRINTS = InkjetPrints("Generated by oodbench")
