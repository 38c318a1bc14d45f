"""Wraps drawn pixels as valid image objects whose every byte is the same on each run."""

import copy
import uuid
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.tag import Tag

from . import breast, head

DATE, TIME = "20000101", "120000"


def stable_uid(*names: object) -> uid.UID:
    """A UID under the root that needs no registration (PS3.5 B.2), derived from `names`."""
    name = "/".join(map(str, ("dicombar sample", *names)))
    return uid.UID(f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}")


def new_object(patient: str, modality: str, sop_class: uid.UID, number: int = 1) -> Dataset:
    """The patient, study, series and equipment of an object; each patient has one study."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update(
        item(
            SOPClassUID=sop_class,
            SOPInstanceUID=stable_uid(patient, modality, number),
            PatientName=f"SYNTHETIC^{patient}",
            PatientID=patient,
            PatientBirthDate="",
            PatientSex="",
            StudyInstanceUID=stable_uid(patient),
            StudyID="1",
            StudyDate=DATE,
            StudyTime=TIME,
            StudyDescription="Synthetic phantom",
            AccessionNumber="",
            ReferringPhysicianName="",
            Modality=modality,
            SeriesInstanceUID=stable_uid(patient, modality),
            SeriesNumber=1,
            InstanceNumber=number,
            Manufacturer="dicombar",
        )
    )
    return dataset


def radiograph(patient: str, pixels: NDArray[np.uint8], *, hand: str | None = None) -> Dataset:
    """A chest, or the hand on side `hand` (L or R)."""
    dataset = new_object(patient, "CR", uid.ComputedRadiographyImageStorage)
    dataset.BodyPartExamined = "HAND" if hand else "CHEST"
    dataset.ViewPosition = "PA"
    dataset.PatientOrientation = ["R", "H"] if hand else ["L", "F"]
    dataset.ImagerPixelSpacing = [1.0, 1.0] if hand else [1.5, 1.5]
    if hand:
        dataset.Laterality = hand
    _set_pixels(dataset, pixels)
    return dataset


def ct_slice(patient: str, level: int, hounsfield: NDArray[np.int16]) -> Dataset:
    dataset = new_object(patient, "CT", uid.CTImageStorage, level + 1)
    corner = round(-head.SPACING_MM * (head.SIZE - 1) / 2, 2)
    dataset.update(
        item(
            BodyPartExamined="HEAD",
            PatientPosition="HFS",
            FrameOfReferenceUID=stable_uid(patient, "frame of reference"),
            PositionReferenceIndicator="",
            ImagePositionPatient=[corner, corner, level * head.STEP_MM],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[head.SPACING_MM] * 2,
            SliceThickness=head.STEP_MM,
            KVP=120,
            AcquisitionNumber=1,
            RescaleIntercept=-1024,
            RescaleSlope=1,
            RescaleType="HU",
            WindowCenter=40,
            WindowWidth=100,
        )
    )
    _set_pixels(dataset, (hounsfield + 1024).astype(np.uint16))
    dataset.ImageType.append("AXIAL")
    return dataset


def ultrasound(patient: str, pixels: NDArray[np.uint8]) -> Dataset:
    """One frame, or a loop if `pixels` has three axes."""
    loop = pixels.ndim == 3
    sop_class = uid.UltrasoundMultiFrameImageStorage if loop else uid.UltrasoundImageStorage
    dataset = new_object(patient, "US", sop_class)
    dataset.BodyPartExamined = "BREAST"
    dataset.Laterality = "L"
    dataset.PatientOrientation = ""
    dataset.SequenceOfUltrasoundRegions = [
        item(
            RegionSpatialFormat=1,  # 2D
            RegionDataType=1,  # tissue
            RegionFlags=0,
            RegionLocationMinX0=0,
            RegionLocationMinY0=0,
            RegionLocationMaxX1=breast.COLUMNS - 1,
            RegionLocationMaxY1=breast.ROWS - 1,
            PhysicalUnitsXDirection=3,  # cm
            PhysicalUnitsYDirection=3,
            PhysicalDeltaX=breast.SPACING_MM / 10,
            PhysicalDeltaY=breast.SPACING_MM / 10,
        )
    ]
    if loop:
        dataset.FrameIncrementPointer = Tag("FrameTime")
        dataset.FrameTime = 200
    _set_pixels(dataset, pixels)
    return dataset


def compressed_copy(original: Dataset) -> Dataset:
    """The same picture in lossless JPEG-LS, filed as a second series."""
    dataset = copy.deepcopy(original)
    dataset.compress(uid.JPEGLSLossless)
    dataset.SOPInstanceUID = stable_uid(original.SOPInstanceUID, "compressed")
    dataset.SeriesInstanceUID = stable_uid(original.SeriesInstanceUID, "compressed")
    dataset.SeriesNumber = 2
    return dataset


def item(**attributes: object) -> Dataset:
    """A sequence item, from keywords."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _set_pixels(dataset: Dataset, pixels: NDArray[Any]) -> None:
    dataset.ImageType = ["ORIGINAL", "PRIMARY"]
    dataset.ImageComments = "Synthetic: drawn by a script, not taken of a person"
    dataset.ContentDate, dataset.ContentTime = DATE, TIME
    bits = 8 if pixels.dtype == np.uint8 else 12
    dataset.set_pixel_data(pixels, "MONOCHROME2", bits, generate_instance_uid=False)
