"""A likely class for a cause that no rule knows, from a linear model over its character n-grams.

`python -m benchmarks.second_opinion` trains the model, and writes `second_opinion.weights`.
"""

import gzip
import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Self
from zlib import crc32

from nexuscore.diagnosis.normalize import wording
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.diagnosis.result import LIKELY, UNRECOGNISED, Diagnosis
from nexuscore.diagnosis.rule import rules_out_retry
from nexuscore.lazy import regex
from nexuscore.taxonomy import ERROR_CLASSES, UNEXPECTED

WEIGHTS = Path(__file__).with_name("second_opinion.weights")
FEATURES = 2**14
WEIGHT_STEP = 1 / 16  # Weights are stored as whole numbers of these, a byte each.

# The least probability at which a class is given. A wrong retry costs more than a wrong label.
MIN_PROBABILITY = 0.5
MIN_PROBABILITY_TO_RETRY = 0.8

_GRAM_LENGTHS = (3, 4, 5)
_WORD_BREAK = regex(r"(?<=[a-z])(?=[A-Z])")
_WORD = regex(r"[^\W\d_]+|\b[45]\d\d\b")
_STOP_WORDS = {"error", "exception", "failed", "fatal", "the", "a", "an", "to", "of", "is", "was"}
_PANIC = Pattern(r"(^|: )panic\b|\bpanicked\b|^fatal error: ")


@dataclass(frozen=True)
class Model:
    """Multinomial logistic regression, with a weight for each class and hashed feature."""

    weights: Mapping[str, Sequence[int]]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, _, body = gzip.decompress(data).partition(b"\n")
        rows = (array("b", body[at : at + FEATURES]) for at in range(0, len(body), FEATURES))
        return cls(dict(zip(header.decode().split(), rows, strict=True)))

    def to_bytes(self) -> bytes:
        rows = (array("b", row).tobytes() for row in self.weights.values())
        return gzip.compress(" ".join(self.weights).encode() + b"\n" + b"".join(rows), mtime=0)

    def predict(self, words: str) -> tuple[str, float]:
        """The most probable class, and its probability."""
        features = features_of(words)
        scale = WEIGHT_STEP / math.sqrt(len(features) or 1)
        scores = {
            name: sum(map(row.__getitem__, features)) * scale for name, row in self.weights.items()
        }
        best = max(scores, key=scores.__getitem__)
        return best, 1 / sum(math.exp(score - scores[best]) for score in scores.values())


def with_second_opinion(diagnosis: Diagnosis, *, may_retry: bool = True) -> Diagnosis:
    """Give a likely class to a failure that neither a rule nor its exit code explains."""
    if diagnosis.rule != UNRECOGNISED or _PANIC.found_in(diagnosis.cause):
        return diagnosis
    error_class, probability = _predict(words_of(diagnosis.cause))
    if ERROR_CLASSES[error_class].retryable:
        is_confident = probability >= MIN_PROBABILITY_TO_RETRY
        accepted = may_retry and is_confident and not rules_out_retry(diagnosis.cause)
    else:
        accepted = error_class != UNEXPECTED and probability >= MIN_PROBABILITY
    return replace(diagnosis, error_class=error_class, rule=LIKELY) if accepted else diagnosis


def words_of(cause: str) -> str:
    """Lower-case words and HTTP statuses, with names such as `OutOfCredits` taken apart."""
    words = _WORD.findall(wording(_WORD_BREAK.sub(" ", cause)))
    return " ".join(word for word in words if word not in _STOP_WORDS)


def features_of(words: str) -> list[int]:
    """Hashes of each word, its character n-grams, and each pair of neighbouring words."""
    padded = [f" {word} " for word in words.split()]
    grams = {
        word[start : start + length]
        for word in padded
        for length in _GRAM_LENGTHS
        for start in range(len(word) - length + 1)
    }
    grams.update(padded, map("".join, pairwise(padded)))
    return list({crc32(gram.encode()) % FEATURES for gram in grams})


# A server meets the same few errors over and over.
@lru_cache(maxsize=512)
def _predict(words: str) -> tuple[str, float]:
    return _shipped_model().predict(words)


@cache
def _shipped_model() -> Model:
    return Model.from_bytes(WEIGHTS.read_bytes())
