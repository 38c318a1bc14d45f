"""A frontal chest radiograph. The patient's left, and so the heart, is on the image's right."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .canvas import Canvas, Plane, blend, curve, to_bytes

Finding = Literal["clear", "large heart", "effusion", "nodule"]


def draw(rng: np.random.Generator, finding: Finding) -> NDArray[np.uint8]:
    canvas = Canvas(256, 256, rng)
    canvas.pose(shift=0.035, degrees=2, zoom=0.04)
    canvas.x /= rng.uniform(0.95, 1.06)
    x, y = canvas.x, canvas.y

    body = _body(canvas)
    lungs = _lungs(canvas, finding)
    heart = _heart(canvas, 0.43 if finding == "large heart" else rng.uniform(0.27, 0.31))
    air = lungs * (1 - heart)

    image = body * (0.40 + 0.20 * canvas.inside(y - 0.35, 0.4) + 0.14 * np.exp(-((x / 0.3) ** 2)))
    lung = 0.10 + 0.12 * np.abs(x) ** 3 + 0.08 * (y + 0.15) ** 2 + 0.012 * canvas.noise(1.5)
    image = blend(image, lungs, lung + 0.17 * _vessels(canvas))
    image = blend(image, heart * 0.92, 0.66 + 0.09 * y - 0.2 * np.abs(x - 0.05) ** 2)
    image += _skeleton(canvas) * (0.065 + 0.075 * air) * body + 0.11 * _spine(canvas)
    image -= 0.17 * canvas.tube([(0, -1.1), (-0.01, -0.45)], 0.034, soft=0.015)  # trachea
    image -= 0.16 * canvas.ellipse(0.37, 0.79, 0.13, 0.07, soft=0.03)  # gas in the stomach
    if finding == "nodule":
        image += 0.33 * canvas.ellipse(-0.42, rng.uniform(-0.3, -0.15), 0.07, 0.065, soft=0.014)
    return to_bytes(0.03 + image + 0.007 * canvas.noise(0.6))


def _body(canvas: Canvas) -> Plane:
    trunk = canvas.depth([(0, -0.05), (0, 1.4)], [0.87, 0.82])
    neck = canvas.depth([(0, -1.3), (0, -0.8)], 0.24)
    shoulders = canvas.depth([(-1.2, 0), (-0.92, -0.58), (0, -0.76), (0.92, -0.58), (1.2, 0)], 0.22)
    return canvas.inside(np.maximum.reduce([trunk, neck, shoulders]) - 0.02, 0.05)


def _lungs(canvas: Canvas, finding: Finding) -> Plane:
    y, lungs = canvas.y, canvas.blank()
    base = canvas.rng.uniform(0.44, 0.54)
    for side in (-1, 1):
        x = side * canvas.x
        wall = 1 - (np.abs((x - 0.2) / 0.55) ** 2.4 + np.abs((y - 0.4) / 1.2) ** 2.4) ** (1 / 2.4)
        medial = x - 0.1 - 0.08 * np.exp(-(((y + 0.8) / 0.12) ** 2))
        floor = canvas.inside(base + 0.04 * side + 1.3 * (x - 0.33) ** 2 - y, 0.018)
        if finding == "effusion" and side < 0:
            floor = canvas.inside(base - 0.3 - 1.1 * np.maximum(x - 0.3, 0) ** 2 - y, 0.06)
        lungs += canvas.inside(wall, 0.035) * canvas.inside(medial, 0.025) * floor
    return lungs


def _heart(canvas: Canvas, width: float) -> Plane:
    ventricles = canvas.ellipse(0.12, 0.33, width * 1.15, width * 0.95, degrees=28, soft=0.016)
    roots = canvas.ellipse(0.02, 0.08, 0.19, 0.42, soft=0.02)
    aortic_knob = canvas.ellipse(0.09, -0.36, 0.1, 0.1, soft=0.014)
    return np.maximum(np.maximum(ventricles, roots), aortic_knob)


def _vessels(canvas: Canvas) -> Plane:
    vessels = canvas.blank()
    for side in (-1, 1):
        hilum = np.array([0.19 * side, -0.08])
        for angle in np.linspace(-1.35, 1.35, 13):
            turns = angle + np.cumsum(canvas.rng.normal(0, 0.2, 5))
            steps = 0.1 * np.column_stack([side * np.cos(turns), 1.25 * np.sin(turns)])
            path = hilum + canvas.rng.normal(0, 0.025, 2) + np.cumsum([(0, 0), *steps], axis=0)
            vessels += 0.45 * canvas.tube(path, np.linspace(0.017, -0.004, 6), soft=0.01)
    return np.tanh(vessels) * 1.3


def _skeleton(canvas: Canvas) -> Plane:
    bones = canvas.blank()
    spacing = canvas.rng.uniform(0.135, 0.148)
    for side in (-1, 1):
        flip = (side, 1)
        for rib, reach in enumerate([0.37, 0.52, 0.62, 0.68, 0.72, 0.75, 0.76, 0.77, 0.77, 0.76]):
            top = -0.77 + rib * spacing
            turn = (reach, top + 0.15 + 0.018 * rib)
            back = curve((0.08, top), (reach * 0.5, top - 0.09), (reach, top + 0.04), turn)
            front = curve(turn, (reach - 0.02, turn[1] + 0.16), (reach * 0.45, turn[1] + 0.26))
            bones += 1.15 * canvas.bone(canvas.depth(back * flip, 0.026))
            bones += 0.33 * canvas.tube(front * flip, np.linspace(0.025, 0.02, 14), soft=0.014)
        clavicle = curve((0.09, -0.57), (0.35, -0.6), (0.5, -0.76), (0.82, -0.74))
        bones += 1.9 * canvas.bone(canvas.depth(clavicle * flip, 0.028))
        humerus = np.array([(0.93, -0.57), (1.0, -0.4), (1.17, 0)])
        bones += 3 * canvas.bone(canvas.depth(humerus * flip, [0.11, 0.06, 0.05]), 0.02)
    return bones


def _spine(canvas: Canvas) -> Plane:
    phase = np.cos(canvas.y * 2 * np.pi / 0.125)
    column = canvas.inside(0.075 + 0.015 * canvas.y + 0.006 * phase - np.abs(canvas.x), 0.012)
    return column * (1 - 0.5 * canvas.inside(phase - 0.8, 0.2))
