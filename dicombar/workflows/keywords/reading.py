"""Read one frame of each file as the square that an encoder sees, in worker processes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dicombar.errors import NoImageError
from dicombar.learn.squares import Square, to_square
from dicombar.pixels import Source
from dicombar.workflows.examine import identify
from dicombar.workflows.outcomes import Outcome, outcome_of_crash, outcome_of_error
from dicombar.workflows.show import opened, select_frames
from dicombar.workflows.workers import Workers


class Wanted(NamedTuple):
    path: str
    frame: int | None
    """None: the one nearest the middle that has content, as `tag` chooses."""


class Picture(NamedTuple):
    frame: int
    square: Square
    patient: str


Read = tuple[Wanted, Picture | Outcome]


def read_picture(source: Source, frame: int | None, size: int) -> Picture:
    with opened(source) as image:
        middle = (image.frames.count + 1) // 2
        for number in sorted(
            select_frames(image.frames.count, frame), key=lambda n: abs(n - middle)
        ):
            if (grey := image.frames.grey(number)).any():
                return Picture(number, to_square(grey, size), identify(image.dicom).patient)
        raise NoImageError("blank: there is nothing to describe")


def picture_readers(size: int, jobs: int | None) -> Workers[Wanted, Read]:
    return Workers(_Reader(size), _crashed, jobs)


@dataclass(frozen=True)
class _Reader:
    size: int

    def __call__(self, items: Iterable[Wanted]) -> list[Read]:
        return [(wanted, self._read(wanted)) for wanted in items]

    def _read(self, wanted: Wanted) -> Picture | Outcome:
        try:
            return read_picture(*wanted, self.size)
        except Exception as error:
            return outcome_of_error(wanted.path, error)


def _crashed(wanted: Wanted, how: str) -> Read:
    return wanted, outcome_of_crash(wanted.path, how)
