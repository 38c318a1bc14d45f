"""The errors of a search among IRMA codes: Eq. 3 and Eq. 4 of the Radon barcode paper."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

_CODE = re.compile(r"[0-9a-z]{4}(-[0-9a-z]{3}){3}")
_PARTIAL_CODE = re.compile(r"[0-9a-z*]{4}(-[0-9a-z*]{3}){3}")
_DIGITS = 13
_BRANCHES = 10  # the paper takes every digit to have ten values


class Errors(NamedTuple):
    """One method's row of the paper's Table 1."""

    wrong_digits: float
    total_error: float
    bits: int


def is_code(label: str) -> bool:
    """Whether the label is a complete code, TTTT-DDD-AAA-BBB."""
    return bool(_CODE.fullmatch(label))


def are_codes(labels: Sequence[str]) -> bool:
    """Most are enough, since IRMA's own tables hold a few labels that are no codes."""
    return 2 * sum(bool(_PARTIAL_CODE.fullmatch(label)) for label in labels) > len(labels)


def count_errors(wanted: Sequence[str], found: Sequence[str], bits: int) -> Errors:
    """Eq. 3: the j-th digit of an axis costs 1 / 10j if it is wrong, whatever those before it."""
    places = [
        place
        for code, hit in zip(wanted, found, strict=True)
        for axis, other in zip(code.split("-"), hit.split("-"), strict=True)
        for place, (left, right) in enumerate(zip(axis, other, strict=True), 1)
        if left != right
    ]
    total = math.fsum(1 / (_BRANCHES * place) for place in places)
    return Errors(len(places) / (_DIGITS * len(wanted)), total, bits)


def suitabilities(methods: Sequence[Errors]) -> list[float | None]:
    """Eq. 4: each method's η among these. Without any error it has no finite value."""
    worst = math.prod(map(max, zip(*methods, strict=True)))
    return [worst / math.prod(each) if each.total_error else None for each in methods]
