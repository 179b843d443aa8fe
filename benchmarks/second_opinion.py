"""Train the second opinion, and write its weights into the runner's package.

    python -m benchmarks.second_opinion [--cross-validate]

It learns from the tuned cases, the agents' cases, the wordings and the rules' own phrases, and
never from a case that is held back. `--cross-validate` writes nothing. It leaves out a fifth of the
agents at a time, and shows what each threshold alone would do with the causes that no rule knows.
"""

import argparse
import re
import tomllib
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy import optimize, sparse, special

from benchmarks.diagnosis import AGENTS, TUNED, read_cases, run
from nexuscore import diagnosis
from nexuscore.diagnosis.result import UNRECOGNISED
from nexuscore.diagnosis.second_opinion import (
    FEATURES,
    WEIGHT_STEP,
    WEIGHTS,
    Model,
    features_of,
    words_of,
)
from nexuscore.taxonomy import ERROR_CLASSES, UNEXPECTED

WORDINGS = Path(__file__).with_name("failure-wordings.toml")
RULES = Path(diagnosis.__file__).with_name("rules")
L2_PENALTY = 0.02
FOLDS = 5


class Example(NamedTuple):
    words: str
    error_class: str
    group: str
    """Its agent, or its own words if it has none. A group is left out as a whole."""
    is_unrecognised: bool = False


def examples():
    for case in read_cases(TUNED) + read_cases(AGENTS):
        found = run(case, rules_only=True)
        # Where the kind of work or the exit code decides, the words teach nothing.
        is_in_words = found.line and not found.rule.startswith(("kind.", "exit."))
        if is_in_words and (case.get("cause") or "") in found.cause:
            words = words_of(found.cause)
            group = case.get("agent", words)
            yield Example(words, case["expected"], group, found.rule == UNRECOGNISED)
    for error_class, wordings in tomllib.loads(WORDINGS.read_text("utf-8")).items():
        for words in map(words_of, wordings):
            yield Example(words, error_class, words)
    for phrase, error_class in _rule_phrases():
        words = words_of(re.sub(r"\\\w|\[[^]]*\]", " ", phrase).replace("?", ""))
        if words and words.isascii():
            yield Example(words, error_class, words)


def _rule_phrases():
    """A veto's phrases are left out, as they mean nothing alone."""
    for file in sorted(RULES.glob("*.toml")):
        for rule in tomllib.loads(file.read_text("utf-8"))["rule"]:
            pattern = rule.get("pattern", []) if rule["tier"] != "veto" else []
            for phrase in [pattern] if isinstance(pattern, str) else pattern:
                yield phrase, rule["class"]


def train(examples):
    classes = sorted({example.error_class for example in examples})
    inputs = _matrix([features_of(example.words) for example in examples])
    used = np.unique(inputs.indices)
    inputs = inputs[:, used]
    targets = np.array([[each.error_class == name for name in classes] for each in examples])

    def loss_and_gradient(flat):
        weights = flat.reshape(len(used), len(classes))
        log_probabilities = special.log_softmax(inputs @ weights, axis=1)
        loss = -log_probabilities[targets].sum() + L2_PENALTY / 2 * np.square(flat).sum()
        gradient = inputs.T @ (np.exp(log_probabilities) - targets) + L2_PENALTY * weights
        return loss, gradient.ravel()

    start = np.zeros(len(used) * len(classes))
    fit = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-4)
    weights = np.zeros((FEATURES, len(classes)), dtype=int)
    weights[used] = np.rint(fit.x / WEIGHT_STEP).clip(-127, 127).reshape(len(used), len(classes))
    return Model(dict(zip(classes, weights.T.tolist(), strict=True)))


def _matrix(rows):
    """Each row has length one, as in `Model.predict`."""
    values = [len(row) ** -0.5 for row in rows for _ in row]
    columns = [feature for row in rows for feature in row]
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((values, columns, starts), shape=(len(rows), FEATURES))


def cross_validate(examples):
    answers = []
    for fold in range(FOLDS):
        left_out = {each for each in examples if crc32(each.group.encode()) % FOLDS == fold}
        model = train([each for each in examples if each not in left_out])
        unknown = (each for each in left_out if each.is_unrecognised)
        answers += [(each.error_class, *model.predict(each.words)) for each in unknown]
    crashes = sum(expected == UNEXPECTED for expected, _, _ in answers)
    print(f"{len(answers)} causes that no rule knows, of which {crashes} should stay unexpected")
    print("threshold  right  wrong  should have stayed  right retries  wrong retries")
    for threshold in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        given = [(e, got) for e, got, p in answers if p >= threshold and got != UNEXPECTED]
        right = sum(expected == got for expected, got in given)
        stayed = sum(expected == UNEXPECTED for expected, _ in given)
        retries = [ERROR_CLASSES[e].retryable for e, got in given if ERROR_CLASSES[got].retryable]
        print(
            f"{threshold:>9}{right:>7}{len(given) - right:>7}{stayed:>20}"
            f"{retries.count(True):>15}{retries.count(False):>15}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cross-validate", action="store_true", help="score it, and write nothing")
    options, learned = parser.parse_args(), list(examples())
    if options.cross_validate:
        cross_validate(learned)
    else:
        size = WEIGHTS.write_bytes(train(learned).to_bytes())
        print(f"{len(learned)} examples, {size / 1000:.0f} kB in {WEIGHTS.name}")


if __name__ == "__main__":
    main()
