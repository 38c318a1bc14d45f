"""A radiograph of a hand, palm down, fingers at the top."""

import numpy as np
from numpy.typing import NDArray

from .canvas import Canvas, Plane, to_bytes

# For a right hand, thumb first: the metacarpal's base, the ray's lean in degrees, bone lengths.
_RAYS = (
    ((-0.17, 0.50), -35, (0.32, 0.24, 0.16)),
    ((-0.075, 0.41), -11, (0.49, 0.31, 0.18, 0.12)),
    ((0.025, 0.40), -1, (0.48, 0.35, 0.22, 0.13)),
    ((0.115, 0.42), 8, (0.43, 0.33, 0.20, 0.13)),
    ((0.195, 0.45), 18, (0.39, 0.26, 0.14, 0.11)),
)
# x, y, half-width, half-height, degrees
_CARPALS = (
    (-0.125, 0.535, 0.046, 0.04, 30),
    (-0.06, 0.475, 0.038, 0.04, 0),
    (0.03, 0.505, 0.044, 0.075, 0),
    (0.13, 0.5, 0.052, 0.058, 20),
    (-0.06, 0.6, 0.072, 0.042, 45),
    (0.05, 0.635, 0.054, 0.042, 0),
    (0.14, 0.6, 0.05, 0.036, -45),
    (0.17, 0.61, 0.028, 0.03, 0),
)


def draw(rng: np.random.Generator, *, left: bool, spread: bool) -> NDArray[np.uint8]:
    canvas = Canvas(256, 192, rng)
    canvas.pose(shift=0.02, degrees=3, zoom=0.035)
    canvas.x = (-canvas.x if left else canvas.x) - 0.04

    bones = _wrist(canvas)
    flesh = canvas.depth([(0.03, 1.2), (0.03, 0.66), (0.04, 0.2)], [0.25, 0.225, 0.29])
    for (x, y), lean, lengths in _RAYS:
        joints = [np.array([x, y])]
        bend = (0.4 if spread else -0.9) * lean + rng.normal(0, 1.5)
        for number, length in enumerate(lengths):
            angle = np.radians(lean + bend * (number > 0))
            step = length * rng.uniform(0.96, 1.04) * np.array([np.sin(angle), -np.cos(angle)])
            tip = number == len(lengths) - 1
            bones += _long_bone(canvas, joints[-1], step, 0.047 - 0.0055 * number, tip=tip)
            joints.append(joints[-1] + step)
        radii = np.interp(range(len(joints)), [0, 1, len(lengths)], [0.1, 0.085, 0.047])
        flesh = np.logaddexp(flesh * 70, canvas.depth(joints, radii) * 70) / 70
    flesh = np.maximum(flesh, canvas.depth([(-0.3, 0.27), (-0.1, 0.25)], [0.06, 0.17]))

    soft_tissue = canvas.inside(flesh) * (0.08 + 0.2 * np.tanh(np.maximum(flesh, 0) * 9))
    trabeculae = 1 + 0.06 * canvas.noise((1.1, 0.6))
    image = soft_tissue + 0.66 * np.tanh(bones * trabeculae * (1 + 0.25 * canvas.y))
    return to_bytes(0.03 + image + 0.006 * canvas.noise(0.6))


def _long_bone(canvas: Canvas, start: Plane, step: Plane, end: float, *, tip: bool) -> Plane:
    """A waisted shaft with blunt ends of radius `end`, short of each joint by the cartilage."""
    length = float(np.hypot(*step))
    along = np.linspace(end * 0.55, length - end * 0.8, 9)
    radii = end * (0.58 + 0.42 * np.linspace(-1, 1, 9) ** 2)
    if tip:
        radii *= np.linspace(1, 0.6, 9)
    shaft = canvas.depth(start + along[:, None] * step / length, radii)
    from_joint = ((canvas.x - start[0]) * step[0] + (canvas.y - start[1]) * step[1]) / length
    return canvas.bone(np.minimum(shaft, from_joint - 0.014), 0.011)


def _wrist(canvas: Canvas) -> Plane:
    radius = canvas.depth([(-0.035, 0.76), (-0.04, 0.92), (-0.05, 1.2)], [0.115, 0.068, 0.055])
    joint = canvas.y - 0.7 + 2 * (canvas.x - 0.03) ** 2
    ulna = canvas.depth([(0.15, 0.76), (0.135, 0.88), (0.13, 1.2)], [0.056, 0.04, 0.042])
    bones = canvas.bone(np.minimum(radius, joint), 0.016) + canvas.bone(ulna, 0.014)
    for x, y, rx, ry, degrees in _CARPALS:
        bones += 0.68 * canvas.ellipse(x, y, rx, ry, degrees=degrees)
    return bones
