"""A linear estimate of which words an image's caption holds, to steer the beam search.

An LSTM that has read only a few thousand captions prefers fluent phrases to likely words. This
is ridge regression from the image's vector to the bag of words, and is not in the paper.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_RIDGE = 20.0
_LEAST_CHANCE = 1e-3


class Guide(nn.Module):
    centre: Tensor
    weights: Tensor
    rates: Tensor

    def __init__(self, features: int, words: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("weights", torch.zeros(features, words))
        self.register_buffer("rates", torch.zeros(words))

    def fit(
        self, vectors: Tensor, captions: Sequence[Sequence[int]], groups: Sequence[str]
    ) -> None:
        """A group's images and captions are much alike, so n of them weigh only as much as √n."""
        sizes = Counter(groups)
        shares = torch.tensor([sizes[group] ** -0.5 for group in groups], device=vectors.device)
        shares /= shares.mean()
        self.centre.copy_(vectors.mean(0))
        directions = self._directions(vectors)
        mean = shares @ directions / len(shares)
        weighted = shares[:, None] * (directions - mean)
        # Summed caption by caption, since a table of images × words could outgrow the memory.
        counts, sums = torch.zeros_like(self.rates), torch.zeros_like(self.weights.T.contiguous())
        for caption, share, direction in zip(captions, shares, weighted, strict=True):
            counts[list(caption)] += share
            sums[list(caption)] += direction
        spread = weighted.T @ (directions - mean)
        spread.diagonal().add_(_RIDGE)
        self.weights.copy_(torch.linalg.solve(spread, sums.T))
        self.rates.copy_(counts / len(shares) - mean @ self.weights)

    def forward(self, vectors: Tensor) -> Tensor:
        """For each image, the logarithm of each word's chance."""
        chances = self._directions(vectors) @ self.weights + self.rates
        return chances.clamp(_LEAST_CHANCE, 1).log()

    def _directions(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors - self.centre)
