"""A linear estimate of which words an image's caption holds, to steer the beam search.

An LSTM that has read only a few thousand captions prefers fluent phrases to likely words. This
is ridge regression from the image's vector to the bag of words, and is not in the paper.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_RIDGE = 10.0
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

    def fit(self, vectors: Tensor, captions: Sequence[Sequence[int]]) -> None:
        self.centre.copy_(vectors.mean(0))
        directions = self._directions(vectors)
        counts, sums = torch.zeros_like(self.rates), torch.zeros_like(self.weights.T.contiguous())
        for direction, caption in zip(directions, captions, strict=True):
            counts[list(caption)] += 1
            sums[list(caption)] += direction
        self.rates.copy_(counts / len(captions))
        spread = directions.T @ directions
        spread.diagonal().add_(_RIDGE)
        centred = sums.T - torch.outer(directions.sum(0), self.rates)
        self.weights.copy_(torch.linalg.solve(spread, centred))

    def forward(self, vectors: Tensor) -> Tensor:
        """For each image, the logarithm of each word's chance."""
        chances = self._directions(vectors) @ self.weights + self.rates
        return chances.clamp(_LEAST_CHANCE, 1).log()

    def _directions(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors - self.centre)
