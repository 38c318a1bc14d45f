import numpy as np
import pytest


@pytest.fixture(scope="session")
def phantom():
    """Draw a slanted body with a bright spot, a bar and some grain, in whole numbers only."""

    def draw(height, width):
        row, column = np.indices((height, width), dtype=np.int64)
        y, x = (2 * row + 1) * 500 // height - 500, (2 * column + 1) * 500 // width - 500
        body = np.maximum(150_000 - (x * x + x * y // 2 + 2 * y * y), 0) // 100
        spot = 900 * ((x - 120) ** 2 + (y + 60) ** 2 < 70**2)
        bar = 600 * (abs(3 * x + y + 400) < 90)
        grain = (7 * row * row + 13 * column * column + 5 * row * column) % 31
        picture = np.where(body > 0, 500 + body + spot + bar + grain, 0)
        return (picture - picture.min()).astype(np.uint16)

    return draw
