"""Overlay planes of type ROI, in the image itself (PS3.3 C.9.2)."""

from dicombar.rois.region import Region
from dicombar.rois.target import Target


def overlay_regions(target: Target) -> list[Region]:
    return []
