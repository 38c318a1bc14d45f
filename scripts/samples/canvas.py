"""Soft-edged shapes and noise on a pixel grid, from which the phantoms are summed."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

Plane = NDArray[np.float64]


class Canvas:
    """Coordinates run from -1 at the top to 1 at the bottom; x has the same unit, 0 mid-image."""

    def __init__(self, rows: int, columns: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.pixel = 2 / rows
        row, column = np.mgrid[:rows, :columns]
        self.y = (row - (rows - 1) / 2) * self.pixel
        self.x = (column - (columns - 1) / 2) * self.pixel

    def pose(self, *, shift: float, degrees: float, zoom: float) -> None:
        """Move the subject at random, by at most these amounts: no two patients lie alike."""
        dx, dy, turn, scale = self.rng.uniform(-1, 1, 4) * (shift, shift, degrees, zoom)
        x, y = self._local(dx, dy, turn)
        self.x, self.y = x / (1 + scale), y / (1 + scale)

    def blank(self) -> Plane:
        return np.zeros_like(self.x)

    def inside(self, depth: Plane, soft: float = 0) -> Plane:
        """1 where `depth` is positive, 0 where negative, blended over a pixel or over `soft`."""
        return 0.5 + 0.5 * np.tanh(depth / max(soft, self.pixel * 0.6))

    def ellipse(
        self, x: float, y: float, rx: float, ry: float, *, degrees: float = 0, soft: float = 0
    ) -> Plane:
        u, v = self._local(x, y, degrees)
        return self.inside((1 - np.hypot(u / rx, v / ry)) * min(rx, ry), soft)

    def depth(self, points: ArrayLike, radii: ArrayLike) -> Plane:
        """How far each pixel lies inside a tube along `points`, with a radius at each of them."""
        path = np.asarray(points, float)
        widths = np.broadcast_to(np.asarray(radii, float), len(path))
        deepest = np.full_like(self.x, -np.inf)
        for i, (dx, dy) in enumerate(np.diff(path, axis=0)):
            u, v = self.x - path[i, 0], self.y - path[i, 1]
            along = np.clip((u * dx + v * dy) / (dx * dx + dy * dy), 0, 1)
            radius = widths[i] + along * (widths[i + 1] - widths[i])
            deepest = np.maximum(deepest, radius - np.hypot(u - along * dx, v - along * dy))
        return deepest

    def tube(self, points: ArrayLike, radii: ArrayLike, *, soft: float = 0) -> Plane:
        return self.inside(self.depth(points, radii), soft)

    def bone(self, depth: Plane, cortex: float = 0.012) -> Plane:
        """A bone as X-rays show it: brightest at the rim, where they run along its cortex."""
        return self.inside(depth) - 0.38 * self.inside(depth - cortex, cortex * 0.6)

    def noise(self, grain: float | tuple[float, float]) -> Plane:
        """Noise of unit variance whose blobs are `grain` pixels in size (down, across)."""
        field: Plane = ndimage.gaussian_filter(self.rng.standard_normal(self.x.shape), grain)
        return field / field.std()

    def _local(self, x: float, y: float, degrees: float) -> tuple[Plane, Plane]:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        u, v = self.x - x, self.y - y
        return u * cos + v * sin, v * cos - u * sin


def curve(*controls: tuple[float, float], steps: int = 14) -> Plane:
    """Points along the Bézier curve with these control points."""
    t = np.linspace(0, 1, steps)[:, None]
    points = np.asarray(controls, float)[:, None, :]
    while len(points) > 1:
        points = points[:-1] * (1 - t) + points[1:] * t
    return np.asarray(points[0])


def blend(under: Plane, cover: Plane, value: float | Plane) -> Plane:
    """Paint `value` over `under`, as opaquely as `cover` (0 to 1) says."""
    return under + cover * (value - under)


def to_bytes(image: Plane) -> NDArray[np.uint8]:
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)
