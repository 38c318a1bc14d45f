"""The frames of a PNG, JPEG or TIFF file, or of an array."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from dicombar.errors import DamagedFileError, LimitError, UsageError
from dicombar.pixels.grey import Grey, luminance, normalise
from dicombar.pixels.layout import check_size

_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION, _TURNS = 0x0112, (5, 6, 7, 8)  # the EXIF values that swap rows and columns
_POLARITY, _WHITE_IS_ZERO = 0x0106, 0


def is_picture(head: bytes) -> bool:
    """Whether a file that starts with these four bytes is a picture."""
    return head.startswith(_SIGNATURES)


class PictureFrames:
    """Each page of a TIFF is a frame; other pictures have one."""

    suits_threads = False

    def __init__(self, file: BinaryIO) -> None:
        with _blaming_the_picture():
            self._image = image = Image.open(file, formats=("PNG", "JPEG", "TIFF"))
            self.count: int = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
            # The base method spares decoding a PNG. A TIFF states its size already turned.
            turned = (
                image.format != "TIFF" and Image.Image.getexif(image).get(_ORIENTATION) in _TURNS
            )
        self.shape = (image.width, image.height) if turned else (image.height, image.width)
        check_size(*self.shape, self.count)

    def grey(self, frame: int) -> Grey:
        with _blaming_the_picture():
            self._image.seek(frame - 1)
            image = ImageOps.exif_transpose(self._image)
            if image.mode.startswith(("I", "F")):
                # Pillow heeds a TIFF's polarity up to 8 bits only.
                tags = getattr(self._image, "tag_v2", {})
                return normalise(np.asarray(image), invert=tags.get(_POLARITY) == _WHITE_IS_ZERO)
            if image.mode not in ("L", "RGB"):
                black = Image.new("RGBA", image.size, "black")
                image = Image.alpha_composite(black, image.convert("RGBA"))
            return ArrayFrames(np.asarray(image)).grey(1)


class ArrayFrames:
    """An array of [frames ×] rows × columns [× 1, 3 or 4 channels]."""

    suits_threads = False

    def __init__(self, array: NDArray[Any]) -> None:
        channels = array.shape[-1] if array.ndim > 2 and array.shape[-1] <= 4 else 0
        axes, self._colour = array.ndim - bool(channels), channels > 2
        if axes not in (2, 3) or channels == 2 or array.dtype.kind not in "buif" or not array.size:
            raise UsageError(
                f"an array of shape {array.shape} and type {array.dtype} is no image",
                mend="pass numbers as [frames ×] rows × columns [× 1, 3 or 4 channels]",
            )
        array = array[..., 0] if channels == 1 else array
        self._frames = array if axes == 3 else array[np.newaxis]
        self.count = len(self._frames)
        self.shape = self._frames.shape[1], self._frames.shape[2]
        check_size(*self.shape, self.count)

    def grey(self, frame: int) -> Grey:
        values = self._frames[frame - 1]
        return normalise(luminance(values[..., :3]) if self._colour else values)


@contextlib.contextmanager
def _blaming_the_picture() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError as error:
        raise LimitError(f"past a limit: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        detail = "not a readable picture" if isinstance(error, UnidentifiedImageError) else error
        raise DamagedFileError(f"cannot be decoded: {detail}") from error
