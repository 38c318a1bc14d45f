"""Cloudy pictures, and what happens to their copies."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from tests.builders import write_image


def scene(seed, shape=(160, 144)):
    """8-bit clouds. Different seeds look nothing alike."""
    rng = np.random.default_rng(seed)
    octaves = (
        Image.fromarray(rng.random((n, n), np.float32) / n).resize(shape[::-1], Image.BICUBIC)
        for n in (5, 10, 20, 40)
    )
    values = sum(map(np.asarray, octaves))
    return np.rint(255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


def thin_slices(count, seed=0):
    """A scene that turns into another so slowly that each slice passes for a copy of the next."""
    first, last = scene(seed), scene(seed + 500)
    shares = np.arange(count) * 0.03
    return [np.rint((1 - share) * first + share * last).astype(np.uint8) for share in shares]


def write_series(folder, slices, series, **attributes):
    attributes = {"PatientID": f"P{series}", "StudyInstanceUID": f"1.2.{series}"} | attributes
    return [
        write_image(
            folder / f"{n:02}.dcm",
            pixels,
            Modality="CT",
            SeriesInstanceUID=f"1.2.3.{series}",
            InstanceNumber=n + 1,
            **attributes,
        )
        for n, pixels in enumerate(slices)
    ]


def recompress(pixels, quality=60):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream))


def overprint(pixels):
    picture = Image.fromarray(pixels)
    ImageDraw.Draw(picture).text((8, 8), "ID 0012345\nPORTABLE", fill=255)
    return np.asarray(picture)


CHANGES = {
    "recompressed": recompress,
    "halved": lambda pixels: np.asarray(Image.fromarray(pixels).reduce(2)),
    "windowed": lambda pixels: pixels.clip(50, 200),
    "inverted": lambda pixels: 255 - pixels,
    "mirrored": lambda pixels: pixels[:, ::-1],
    "inverted-and-mirrored": lambda pixels: 255 - pixels[:, ::-1],
    "overprinted": overprint,
    "cropped": lambda pixels: np.asarray(ImageOps.crop(Image.fromarray(pixels), (10, 11, 0, 0))),
    "turned": lambda pixels: np.asarray(Image.fromarray(pixels).rotate(3, Image.BILINEAR)),
}


def grouped(found, below):
    """Each group as its paths below a folder, without suffixes."""
    return [
        [str(Path(path).relative_to(below).with_suffix("")) for path in group.paths]
        for group in found.groups
    ]
