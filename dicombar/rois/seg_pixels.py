"""The pixels of a segmentation, read a frame at a time from a file that is open only meanwhile."""

import io
import os

import numpy as np

from dicombar.errors import DamagedFileError
from dicombar.files import DicomFile, open_dicom, stamp_of
from dicombar.pixels import DicomFrames
from dicombar.rois.items import Item
from dicombar.rois.region import Patch, trim


class SegmentPixels:
    """Read within `with`, once for each image. The header, which may be long, is walked once."""

    def __init__(self, path: str, header: Item) -> None:
        self._path = path
        self._instance = header.code("SOPInstanceUID")
        self._background = header.integer("PixelPaddingValue")
        fractional = header.code("SegmentationType") == "FRACTIONAL"
        full = header.integer("MaximumFractionalValue", 255) if fractional else 1
        self._threshold = max(1, (full + 1) // 2)
        self._dicom: DicomFile | None = None
        self._stamp: object = None
        self._is_open = False
        # Slices at an angle all pass through the same frames, so one image's serve the next.
        self._last: dict[int, dict[int, Patch]] = {}
        self._current: dict[int, dict[int, Patch]] = {}

    def __enter__(self) -> None:
        self._last, self._current = self._current, {}

    def __exit__(self, *error: object) -> None:
        if self._dicom and self._is_open and not self._dicom.deflated:
            self._dicom.file.close()
        self._is_open = False

    def read(self, frame: int, segment: int | None) -> dict[int, Patch]:
        """The segments that have pixels in this frame. `segment` is None for a label map."""
        if frame not in self._current:
            known = self._last.get(frame)
            self._current[frame] = self._decode(frame, segment) if known is None else known
        return self._current[frame]

    def _decode(self, frame: int, segment: int | None) -> dict[int, Patch]:
        if not self._is_open:
            self._open()
        values = self._frames.stored(frame)
        if segment is not None:
            patch = trim(values >= self._threshold)
            return {segment: patch} if patch else {}
        if not (box := trim(values != self._background)):
            return {}
        labels = values[box.within(0, 0)]
        present = np.flatnonzero(np.bincount(labels[box.mask])).tolist()
        patches = {each: trim(labels == each, box.top, box.left) for each in present}
        return {number: patch for number, patch in patches.items() if patch}

    def _open(self) -> None:
        stamp = stamp_of(os.stat(self._path))
        if self._dicom is None or stamp != self._stamp:
            with open_dicom(self._path) as dicom:
                if Item.of(dicom).code("SOPInstanceUID") != self._instance:
                    raise DamagedFileError("replaced by another object meanwhile")
                dicom.walk_to_end()
                if dicom.pixel_tag is None:
                    raise DamagedFileError("cut short: it ends before its pixel data")
                self._frames = DicomFrames(dicom)
                inflated = dicom.read(0, dicom.size) if dicom.deflated else b""
            dicom.file = io.BytesIO(inflated)
            self._dicom, self._stamp = dicom, stamp
        if not self._dicom.deflated:
            self._dicom.file = open(self._path, "rb")  # noqa: SIM115 - closed by __exit__
        self._is_open = True
