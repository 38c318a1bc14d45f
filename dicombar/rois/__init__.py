"""Regions of interest, from wherever people keep them, placed on the frames of an image.

>>> source = open_source("rtstruct.dcm")
>>> with open_image("slice.dcm") as image:
...     target = Target("slice.dcm", image.dicom, image.frames.shape, image.frames.count)
...     regions = source.place(target).regions
"""

from dicombar.rois.masks import read_mask
from dicombar.rois.overlay import overlay_regions
from dicombar.rois.region import NO_ORIGIN, Region, origin_of, region_from_box, region_from_mask
from dicombar.rois.registry import may_hold_regions, open_source, open_table
from dicombar.rois.source import Placement, RegionSource
from dicombar.rois.target import Target

__all__ = [
    "NO_ORIGIN",
    "Placement",
    "Region",
    "RegionSource",
    "Target",
    "may_hold_regions",
    "open_source",
    "open_table",
    "origin_of",
    "overlay_regions",
    "read_mask",
    "region_from_box",
    "region_from_mask",
]
