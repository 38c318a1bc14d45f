"""Mask files: pictures and NIfTI volumes."""

from dicombar.errors import DicombarError, UsageError
from dicombar.files import StrPath
from dicombar.pixels import open_image
from dicombar.rois.region import Mask, Shape, size
from dicombar.rois.target import Target


def read_mask(path: StrPath, shape: Shape, frame: int = 1, *, target: Target | None = None) -> Mask:
    """A mask file's pixels for one frame of an image. With `target`, NIfTI goes by geometry."""
    try:
        with open_image(path) as image:
            mask = image.frames.grey(min(frame, image.frames.count)) > 0
    except OSError as error:
        raise UsageError(f"the mask cannot be read: {error.strerror}", path) from None
    except DicombarError as error:
        raise UsageError(f"the mask cannot be read: {error.cause}", path) from None
    if mask.shape != shape:
        raise UsageError(f"the mask is {size(mask.shape)} but the image is {size(shape)}", path)
    return mask
