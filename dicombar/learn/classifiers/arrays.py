"""Fitted parts that are nothing but arrays, kept as safetensors."""

from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Arrays:
    """A base for dataclasses whose fields are all arrays."""

    def save(self, stem: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in vars(self).items()}
        safetensors.numpy.save_file(arrays, stem.with_suffix(".safetensors"))

    @classmethod
    def load(cls, stem: Path) -> Self:
        return cls(**safetensors.numpy.load_file(stem.with_suffix(".safetensors")))
