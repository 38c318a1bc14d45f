"""DICOM files, pictures and arrays as normalised grey frames, one at a time.

>>> with open_image("chest.dcm") as image:
...     grey = image.frames.grey(1)
"""

from dicombar.pixels.compressed import is_decodable
from dicombar.pixels.dicom import DicomFrames
from dicombar.pixels.grey import BLANK, Grey, digest_of, normalise
from dicombar.pixels.image import Frames, Image, Source, open_image
from dicombar.pixels.layout import count_frames

__all__ = [
    "BLANK",
    "DicomFrames",
    "Frames",
    "Grey",
    "Image",
    "Source",
    "count_frames",
    "digest_of",
    "is_decodable",
    "normalise",
    "open_image",
]
