import numpy as np

from dicombar.pixels import open_image
from tests.builders import write_image


def greys(source):
    """All frames of a source, stacked."""
    with open_image(source) as image:
        return np.stack([image.frames.grey(n + 1) for n in range(image.frames.count)])


def grey_of(folder, pixels, **attributes):
    """The grey of a file with these pixels; a single frame has no axis of frames."""
    frames = greys(write_image(folder / "image.dcm", pixels, **attributes))
    return frames[0] if len(frames) == 1 else frames


def bt601(rgb):
    return from_zero((rgb.astype(int) @ [77, 150, 29] + 128) // 256)


def from_zero(values):
    return values.astype(int) - int(values.min())
