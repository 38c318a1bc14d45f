"""B-mode ultrasound of a breast lesion, through a linear probe at the top of the image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .canvas import Canvas, Plane, blend, to_bytes

ROWS, COLUMNS = 160, 192
SPACING_MM = 0.2


@dataclass(frozen=True)
class Scan:
    pixels: NDArray[np.uint8]
    lesion: NDArray[np.bool_]


def draw(rng: np.random.Generator, *, spiculated: bool) -> Scan:
    return sweep(rng, spiculated=spiculated, sizes=(1,))[0]


def sweep(rng: np.random.Generator, *, spiculated: bool, sizes: tuple[float, ...]) -> list[Scan]:
    """Frames of a probe sliding over one lesion, whose section grows and shrinks by `sizes`."""
    canvas = Canvas(ROWS, COLUMNS, rng)
    tissue = _tissue(canvas)
    x, y = canvas.x - rng.uniform(-0.25, 0.25), canvas.y - rng.uniform(-0.2, -0.05)
    outline = (_star if spiculated else _oval)(rng, np.arctan2(y, x))
    outline += (0.022 if spiculated else 0.004) * canvas.noise(2.5)
    scans = []
    for size in sizes:
        depth = outline * size - np.hypot(x, y)
        lesion = canvas.inside(depth, 0.04 if spiculated else 0.016)
        # A smooth mass lets sound through and brightens what is behind; a spiculated one shadows.
        crossed = ndimage.gaussian_filter(np.cumsum(lesion, axis=0) * canvas.pixel, 3)
        behind = np.exp((-1.5 if spiculated else 0.75) * crossed)
        rim = np.exp(-((depth / (0.1 if spiculated else 0.03)) ** 2))
        echo = blend((tissue + 0.2 * rim) * behind, lesion, 0.11 + 0.02 * canvas.noise(2))
        speckle = np.hypot(canvas.noise((0.5, 1.2)), canvas.noise((0.5, 1.2)))
        scans.append(Scan(to_bytes(echo * (0.6 + 0.32 * speckle)), _one_piece(depth > 0)))
    return scans


def _one_piece(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The largest part, filled: a ragged edge sheds specks that nobody would outline."""
    parts, _ = ndimage.label(mask)
    return np.asarray(ndimage.binary_fill_holes(parts == np.bincount(parts[mask]).argmax()))


def _tissue(canvas: Canvas) -> Plane:
    y = canvas.y + 0.035 * canvas.noise((14, 22))
    echo = 0.27 + 0.2 * np.maximum(canvas.noise((1.2, 9)) - 0.7, 0)  # fat and its ligaments
    gland = 0.52 + 0.085 * canvas.noise((1.8, 7))
    echo = blend(echo, canvas.inside(y + canvas.rng.uniform(0.4, 0.55), 0.05), gland)
    muscle = 0.25 + 0.07 * canvas.noise((0.8, 14))
    wall = y - canvas.rng.uniform(0.5, 0.65)
    echo = blend(echo, canvas.inside(wall, 0.04), muscle) + 0.3 * np.exp(-((wall / 0.02) ** 2))
    echo = blend(echo, canvas.inside(-0.91 - canvas.y), 0.72)  # skin
    return echo * (0.9 - 0.16 * canvas.y)


def _oval(rng: np.random.Generator, angle: Plane) -> Plane:
    """The outline's radius at each angle: wider than tall, as benign masses tend to be."""
    tilted = angle + rng.uniform(-0.2, 0.2)
    width, height = rng.uniform(0.42, 0.55), rng.uniform(0.23, 0.3)
    radius = 1 / np.hypot(np.cos(tilted) / width, np.sin(tilted) / height)
    return radius * (1 + 0.025 * np.cos(3 * angle + rng.uniform(0, 6)))


def _star(rng: np.random.Generator, angle: Plane) -> Plane:
    """The outline's radius at each angle: taller than wide, with spikes."""
    radius = 1 / np.hypot(np.cos(angle) / 0.24, np.sin(angle) / rng.uniform(0.28, 0.33))
    for spike in np.linspace(0, 2 * np.pi, 10, endpoint=False) + rng.normal(0, 0.13, 10):
        away = np.abs((angle - spike + np.pi) % (2 * np.pi) - np.pi)
        radius += rng.uniform(0.04, 0.24) * np.maximum(1 - away / 0.24, 0) ** 1.4
    return radius
