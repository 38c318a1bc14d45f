"""Axial CT slices of a head in Hounsfield units, from the third ventricle up. Anterior is up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .canvas import Canvas, Plane, blend, curve

SIZE = 160
SPACING_MM = 1.4
STEP_MM = 10.0
SLICES = 4


@dataclass(frozen=True)
class Slice:
    hounsfield: NDArray[np.int16]
    lesion: NDArray[np.bool_]


def draw(rng: np.random.Generator, lesion_at: tuple[float, float] | None) -> list[Slice]:
    """A series; `lesion_at` centres a dense ball that the middle two slices cut through."""
    canvas = Canvas(SIZE, SIZE, rng)
    canvas.pose(shift=0.025, degrees=5, zoom=0.03)
    canvas.x /= rng.uniform(0.95, 1.05)
    ventricle_width = rng.uniform(0.85, 1.3)
    return [_slice(canvas, level, ventricle_width, lesion_at) for level in range(SLICES)]


def _slice(
    canvas: Canvas, level: int, ventricle_width: float, lesion_at: tuple[float, float] | None
) -> Slice:
    x, y = canvas.x, canvas.y
    size = 1 - 0.011 * level**2
    depth = 0.8 * (size - np.hypot(x / (0.71 + 0.05 * y), y / 0.89))  # below the skin
    cortex = depth - 0.105

    sulci = _sulci(canvas, size, level)
    white_matter = canvas.inside(cortex - 0.09 + 0.025 * canvas.noise(2.5), 0.03)
    brain = 39 - 11 * white_matter * canvas.inside(-sulci - 0.035, 0.02)
    if level < 2:
        for side in (-1, 1):
            brain += 8 * canvas.ellipse(0.11 * side, 0.12, 0.09, 0.13, soft=0.02)  # thalamus
            brain += 9 * canvas.ellipse(0.25 * side, -0.08, 0.06, 0.15, soft=0.02)  # putamen
    brain = blend(brain, 0.85 * canvas.inside(sulci), 8)
    brain = blend(brain, _ventricles(canvas, level, ventricle_width), 5)
    midline = canvas.inside(0.009 - np.abs(x)) * canvas.inside(np.abs(y) - 0.42 * (level < 3))
    brain = blend(brain, midline, 58)  # falx

    lesion = canvas.blank()
    if lesion_at and level in (1, 2):
        radius = 0.135 if level == 1 else 0.11
        swelling = canvas.ellipse(*lesion_at, radius * 1.35, radius * 1.55, soft=0.03)
        lesion = canvas.ellipse(*lesion_at, radius * 0.9, radius * 1.1, degrees=20)
        brain = blend(blend(brain, swelling, 19), lesion, 70 + 3 * canvas.noise(2))

    # A steep edge, or bone would bleed several pixels into a narrow brain window.
    skull = np.clip(0.5 + np.minimum(depth - 0.04, -cortex) / canvas.pixel, 0, 1)
    image = blend(np.where(cortex > -0.03, brain, 25), skull, 1300 - 450 * _diploe(depth))
    image = blend(image, np.clip(0.5 - depth / canvas.pixel, 0, 1), -1000)
    image += 1.7 * canvas.noise(0.6)
    return Slice(np.rint(image).astype(np.int16), lesion > 0.5)


def _diploe(depth: Plane) -> Plane:
    return np.exp(-(((depth - 0.072) / 0.014) ** 2))


def _sulci(canvas: Canvas, size: float, level: int) -> Plane:
    depth = np.full_like(canvas.x, -np.inf)
    for angle in np.linspace(0, 2 * np.pi, 22, endpoint=False):
        angles = angle + np.cumsum(canvas.rng.normal(0, 0.06, 4))
        reach = size * np.linspace(0.88, canvas.rng.uniform(0.62, 0.76) - 0.03 * level, 4)
        path = np.column_stack([0.71 * reach * np.cos(angles), 0.89 * reach * np.sin(angles)])
        depth = np.maximum(depth, canvas.depth(path, np.linspace(0.012, 0.002, 4)))
    return depth


def _ventricles(canvas: Canvas, level: int, width: float) -> Plane:
    fluid = canvas.blank()
    taper = width * (0.02 + 0.03 * np.sin(np.linspace(0.3, np.pi, 14)))
    for side in (-1, 1):
        frontal = curve((0.15, -0.36), (0.06, -0.27), (0.035, -0.12))
        occipital = curve((0.17, 0.25), (0.25, 0.33), (0.19, 0.48))
        body = curve((0.15, -0.35), (-0.04, -0.1), (0.06, 0.15), (0.2, 0.4))
        roof = curve((0.11, -0.18), (0.07, 0), (0.14, 0.22))
        parts = [[frontal, occipital], [frontal, body[6:]], [body], [roof]][level]
        for part in parts:
            radii = taper[-len(part) :] * (1, 1.1, 1.3, 0.6)[level]
            fluid += canvas.tube(part * (side, 1), radii)
    if level == 0:
        fluid += canvas.ellipse(0, 0.05, 0.022 * width, 0.12)  # third ventricle
    return np.minimum(fluid, 1)
