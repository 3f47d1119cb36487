"""The corrected p-value of each phrase, against a plain version made from a Counter of n-grams."""

import math
import random
from collections import Counter, defaultdict

import pytest
from scipy.special import betainc

from spanwatch.events import Options
from spanwatch.events.baselines.history import History
from spanwatch.events.frames.frame import make_frame
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.surges import Surges
from spanwatch.events.statistics.correction import SUDDEN
from spanwatch.events.statistics.significance import Criteria
from spanwatch.records import Document

OPTIONS = Options("1d")
DECAY = 0.5 ** (1 / OPTIONS.long_frames)


def occurrences(text):
    words = text.split()
    return [
        (tuple(words[i:j]), words[j : j + 1]) for i in range(len(words)) for j in range(i + 1, len(words) + 1)
    ]


def branching_phrases(texts):
    """Those that have a node in the tree, each with the length of the one above it."""
    continuations = defaultdict(set)
    for number, text in enumerate(texts):
        for at, (phrase, after) in enumerate(occurrences(text)):
            continuations[phrase].add(after[0] if after else (number, at))
    nodes = {phrase for phrase, after in continuations.items() if len(after) > 1}
    return {phrase: max(n for n in range(len(phrase)) if n == 0 or phrase[:n] in nodes) for phrase in nodes}


def plain_corrections(tests):
    """By stratum. `tests` are a stratum, a greatest possible surprise and a weight."""
    sizes = Counter()
    for surprise in range(40, -1, -1):
        larger = sizes + sum((Counter({s: w}) for s, most, w in tests if most == surprise), Counter())
        if surprise + 2 <= math.log(max(larger.total(), 1) / OPTIONS.false_alerts):
            break
        sizes = larger
    shares = max(sum(size**0.25 for size in sizes.values()), 1)
    return [math.log(max(sizes[s], 1) ** 0.75 * shares / (1 - OPTIONS.gradual_share)) for s in range(5)]


@pytest.mark.parametrize("seed", range(8))
def test_a_phrase_s_p_value_is_its_tail_times_its_stratum_s_share_of_the_tests(seed):
    rng, history, frames = random.Random(seed), History(0, OPTIONS), []
    for number in range(7):
        letters = "abcdefgh" + "xxy" * (number == 6)
        frames.append(sorted({" ".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(60)}))
        history.add(make_frame(number, [Document(text, number) for text in frames[-1]]))
    now, past, past_texts = Counter(), Counter(), Counter()
    for age, texts in enumerate(frames[::-1]):
        for text in texts:
            (past if age else now).update(dict.fromkeys((p for p, _ in occurrences(text)), DECAY**age))
            past_texts[text] += DECAY**age if age else 0
    ratio, repeats = (
        len(frames[-1]) / past_texts.total(),
        Counter(p for t in frames[-1] for p, _ in occurrences(t)),
    )

    def surprise(total):
        return min(int(total * math.log1p(1 / ratio)), 40)

    tests, strata = [], {}
    for phrase, above in branching_phrases([text for texts in frames for text in texts]).items():
        if now[phrase] and (total := now[phrase] + past[phrase]) >= 3:
            strata[phrase] = (above == 0) + 2 * (repeats[phrase] >= 2 * now[phrase])
            tests.append((strata[phrase], surprise(total), 1 / math.sqrt(min(4 * total * ratio, 1))))
    totals = [total for text in frames[-1] if (total := past_texts[text] + 1) >= 3]
    tests += [(4, surprise(total), 1 / -math.expm1(-total * ratio)) for total in totals]
    wanted, corrections = plain_corrections(tests), Surges(history, Muted([])).corrections.by_stratum
    assert corrections[:, SUDDEN] == pytest.approx(wanted, rel=1e-4)

    plain = [
        math.log(betainc(now[phrase], past[phrase] + 0.5, ratio / (1 + ratio))) + wanted[stratum]
        for phrase, stratum in strata.items()
        if now[phrase] >= 5
    ]
    found = history.by_stream.surges(Criteria(corrections, 0.0, 1.0, -3.0))
    significant = sorted(log_p for log_p in plain if log_p <= -3)
    assert found["log_p"][~found["gradual"]] == pytest.approx(significant, rel=1e-4)
    assert significant
