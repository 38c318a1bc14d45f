"""Builds the folders that the subjects work on. Subjects change copies, never these."""

import shutil
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file

from .harness import DICOMBAR, ROOT, SHARED, Bench, expect_statuses, progress, remove

_SERIES_LENGTH = 100


@dataclass(frozen=True)
class Corpus:
    folder: Path
    name: str
    note: str

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.iterdir())

    def copy_to(self, folder: Path) -> None:
        remove(folder)
        shutil.copytree(self.folder, folder)

    def tagged_copy(self, bench: Bench, folder: Path) -> None:
        """Made anew in each run, so that the blocks are those that today's code writes."""
        self.copy_to(folder)
        output = bench.execute([DICOMBAR, "tag", "--json", folder])
        expect_statuses(output, "tagged", len(self.files))


def ct_slices(bench: Bench, count: int = 1000, size: int = 512) -> Corpus:
    """Distinct 16-bit slices, all with one scanner's header, in series of 100."""
    count, (template, origin) = bench.scaled(count), _ct_template()

    def build(folder: Path) -> None:
        _write_images(folder, pydicom.dcmread(template), count, size, size)

    folder = built(bench, f"ct-{template.stem}-{count}-of-{size}", build)
    note = f"The CT files have the header of {origin}, and its picture moved, zoomed and noised."
    return Corpus(folder, f"{count:,} CT slices of {size}×{size}", note)


def radiographs(bench: Bench) -> Corpus:
    count = bench.scaled(60)

    def build(folder: Path) -> None:
        dataset = pydicom.dcmread(ROOT / "sample_dicom/chest/chest-01.dcm")
        dataset.set_pixel_data(dataset.pixel_array.astype(np.uint16) * 15, "MONOCHROME2", 12)
        _write_images(folder, dataset, count, 2048, 1710)

    folder = built(bench, f"radiographs-{count}", build)
    note = "The radiographs are a synthetic chest, enlarged to 2048×1710 at 16 bits."
    return Corpus(folder, f"{count} radiographs of 7 MB", note)


def mr_slices(bench: Bench, count: int) -> Corpus:
    """Another maker's header and picture, to which nothing was tuned."""
    template = Path(str(get_testdata_file("examples_overlay.dcm", download=False)))

    def build(folder: Path) -> None:
        _write_images(folder, pydicom.dcmread(template), count, 256, 256)

    note = f"The MR files are variations of pydicom's {template.name}, at 256×256."
    return Corpus(built(bench, f"mr-{count}", build), f"{count:,} MR", note)


def multi_frame(bench: Bench, frames: int = 4096, size: int = 512) -> Corpus:
    """One file, by default of 2 GB, written a frame at a time."""
    frames, (template, origin) = min(frames, bench.scaled(frames)), _ct_template()
    length = frames * size * size * 2

    def build(folder: Path) -> None:
        dataset = pydicom.dcmread(template)
        dataset.preamble = bytes(128)
        pictures = _variations(dataset, frames, size, size)
        del dataset[0x7FE00010:]
        dataset.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
        dataset.NumberOfFrames, dataset.Rows, dataset.Columns = frames, size, size
        with (folder / "frames.dcm").open("wb") as file:
            dataset.save_as(file, enforce_file_format=True)
            file.write(struct.pack("<HH2s2xI", 0x7FE0, 0x0010, b"OW", length))
            file.writelines(picture.tobytes() for picture in pictures)

    folder = built(bench, f"frames-{template.stem}-{frames}-of-{size}", build)
    note = f"The multi-frame file has the header of {origin}."
    return Corpus(folder, f"one file of {frames:,}×{size}×{size}, {length / 2**30:.2g} GiB", note)


def _ct_template() -> tuple[Path, str]:
    """A real slice in explicit VR little endian, and what to call it."""
    nema = SHARED / "data/dicom/nema-wg04/CT1_UNC.dcm"
    if nema.exists():
        return nema, "NEMA WG-04's CT1_UNC.dcm"
    return Path(str(get_testdata_file("CT_small.dcm", download=False))), "pydicom's CT_small.dcm"


def built(bench: Bench, name: str, build: Callable[[Path], None]) -> Path:
    folder = bench.corpora / name
    if not folder.exists():
        progress(f"Building {name}")
        # Renamed only when whole, so that an interrupted build is never reused.
        partial = bench.work / "building"
        partial.mkdir()
        build(partial)
        partial.rename(folder)
    return folder


def _write_images(folder: Path, dataset: Dataset, count: int, rows: int, columns: int) -> None:
    dataset.preamble = bytes(128)  # the template is also a TIFF file, which these are not
    pictures = _variations(dataset, count, rows, columns)
    dataset.Rows, dataset.Columns = rows, columns
    for number, picture in enumerate(pictures):
        series, instance = divmod(number, _SERIES_LENGTH)
        seed = f"{count} of {rows}×{columns}, series {series}"
        dataset.PatientID = f"BENCHMARK{series:04}"
        dataset.StudyInstanceUID = uid.generate_uid(entropy_srcs=[seed, "study"])
        dataset.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[seed])
        dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[seed, f", image {instance}"])
        dataset.InstanceNumber = instance + 1
        dataset.PixelData = picture.tobytes()
        dataset.save_as(folder / f"{number:06}.dcm", enforce_file_format=True)


def _variations(
    dataset: Dataset, count: int, rows: int, columns: int
) -> Iterator[NDArray[np.integer]]:
    """The data set's picture, each time moved, zoomed and noised anew, so that barcodes differ."""
    source, padding = dataset.pixel_array, dataset.get("PixelPaddingValue")
    rng = np.random.default_rng(0)

    def samples(wanted: int, available: int) -> NDArray[np.intp]:
        start, stop = rng.uniform(-0.15, 0.15, 2) * available + (0, available)
        return np.linspace(start, stop, wanted).clip(0, available - 1).astype(np.intp)

    def vary() -> NDArray[np.integer]:
        picture = source[samples(rows, source.shape[0])][:, samples(columns, source.shape[1])]
        noisy = picture + rng.integers(0, 16, picture.shape, picture.dtype)
        return noisy if padding is None else np.where(picture == padding, picture, noisy)

    # Not a generator function: `source` must be read before the caller changes the data set.
    return (vary() for _ in range(count))
