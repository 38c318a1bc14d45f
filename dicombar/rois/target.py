"""The image that regions are placed on."""

from dicombar.files import DicomFile, StrPath
from dicombar.rois.region import Shape


class Target:
    """An open image. `dicom` is None for a picture; its header is read only when asked."""

    def __init__(
        self, path: StrPath | None, dicom: DicomFile | None, shape: Shape, frames: int
    ) -> None:
        self.path = path
        self.dicom = dicom
        self.shape = shape
        self.frames = frames
