"""Read one frame of each file as the square that an encoder sees, in worker processes."""

import functools
from typing import NamedTuple

from dicombar.errors import NoImageError
from dicombar.learn.squares import Square, to_square
from dicombar.pixels import Source
from dicombar.workflows.examine import identify
from dicombar.workflows.outcomes import Outcome
from dicombar.workflows.reading import Wanted, frame_readers
from dicombar.workflows.show import opened, select_frames
from dicombar.workflows.workers import Workers


class Picture(NamedTuple):
    frame: int
    square: Square
    patient: str


Read = tuple[Wanted, Picture | Outcome]


def read_picture(source: Source, frame: int | None, size: int) -> Picture:
    """By default the frame nearest the middle that is not blank, as `tag` chooses."""
    with opened(source) as image:
        middle = (image.frames.count + 1) // 2
        for number in sorted(
            select_frames(image.frames.count, frame), key=lambda n: abs(n - middle)
        ):
            if (grey := image.frames.grey(number)).any():
                return Picture(number, to_square(grey, size), identify(image.dicom).patient)
        raise NoImageError("blank: there is nothing to describe")


def picture_readers(size: int, jobs: int | None) -> Workers[Wanted, Read]:
    return frame_readers(functools.partial(read_picture, size=size), jobs)
