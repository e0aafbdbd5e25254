"""Choosing a node's test: draw random ones from its samples, and keep the one with the most gain."""

import math
from typing import Any

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR

from .draws import below, draw_feature, uniform
from .jit import inline, step
from .layout import MASS, NIMBLE, NONE, SET_BUCKETS, SET_FLOOR, Samples, Scratch, Tree
from .planes import balance, svm_test
from .routing import bucket_of, goes_right, is_plain, project
from .stakes import stake_of
from .variance import GAIN_SCALE, centre_rows, differ, variance_gain

QUICK_ROWS = 128
WEAK_GAIN = 0.2  # of the ideal; below it a quick search is followed by a thorough one
MIN_STRAYS = 16  # samples outside the largest class, without which a thorough search only fits noise
MIN_SET = 4  # categories in a node, without which single ones do
BEST = 1  # where in scratch.tests the chosen test is left


@inline
def _pick_rows(samples: Samples, rules: Any, scratch: Scratch, most: int, start: int, end: int, odd_one: int) -> int:
    """Take evenly spaced members to score tests on, with `odd_one` if they would all be of one class."""
    n = end - start
    n_rows = min(n, most)
    stride = n / n_rows
    mixed = False
    for j in range(n_rows):
        scratch.rows[j] = scratch.members[start + int(j * stride)]
        mixed = mixed or differ(samples, rules, scratch.rows[j], scratch.rows[0])
    if not mixed:
        scratch.rows[n_rows - 1] = odd_one
    return n_rows


@inline
def _group_rows(samples: Samples, rules: Any, scratch: Scratch, n_rows: int) -> int:
    """Number the rows' classes from 0, so that scoring costs the classes present and not all of them."""
    n_groups = 0
    for j in range(n_rows):
        slot = scratch.rows[j]
        label = samples.label[slot]
        if scratch.group_of[label] == NONE:
            scratch.group_of[label] = n_groups
            scratch.total[n_groups] = 0
            n_groups += 1
        scratch.groups[j] = scratch.group_of[label]
        scratch.masses[j] = max(1, int(scratch.draws[slot] * stake_of(samples.weight[slot], rules) * MASS))
        scratch.total[scratch.groups[j]] += scratch.masses[j]
    for j in range(n_rows):
        scratch.group_of[samples.label[scratch.rows[j]]] = NONE
    return n_groups


@inline
def _draw_pair(scratch: Scratch, n_rows: int) -> tuple[int, int]:
    """Two of the rows, of different groups."""
    a = below(scratch.rng, n_rows)
    b = below(scratch.rng, n_rows)
    while scratch.groups[b] == scratch.groups[a]:
        b = b + 1 if b + 1 < n_rows else 0
    return a, b


@inline
def _differing_feature(rules: Any, x: np.ndarray, a: int, b: int, rng: np.ndarray) -> int:
    """A random feature on which two slots differ, or NONE if they are the same."""
    n = rules.n_features
    feature = 0
    for attempt in range(8 + n):
        feature = draw_feature(rules, rng) if attempt < 8 else feature + 1 if feature + 1 < n else 0
        if x[a, feature] != x[b, feature] and not (math.isnan(x[a, feature]) and math.isnan(x[b, feature])):
            return feature
    return NONE


@inline
def _between(low: float, high: float, share: float) -> float:
    threshold = low + (high - low) * share
    return threshold if threshold < high else low


@inline
def _feature_test(test: Any, feature: int, u: float, v: float, rng: np.ndarray) -> None:
    """A test on one feature that parts its values u and v."""
    for j in range(len(test.feature)):
        test.feature[j] = feature
        test.weight[j] = 0
    test.weight[0] = 1
    if u >= TEXT_FLOOR or v >= TEXT_FLOOR:
        test.threshold = u if u >= TEXT_FLOOR and not (v >= TEXT_FLOOR and below(rng, 2)) else v
    elif math.isnan(u) or math.isnan(v):
        test.threshold = -math.inf
    else:
        sign = 1.0 if u > v else -1.0
        test.weight[0] = sign
        test.threshold = _between(sign * v, sign * u, uniform(rng))


@inline
def _hyperplane_test(
    test: Any, first: int, tree: Tree, rules: Any, x: np.ndarray, a: int, b: int, rng: np.ndarray
) -> bool:
    """A test across the line from b to a, in a few features scaled by their spread. False if none fits."""
    for j in range(len(test.feature)):
        feature = first if j == 0 else draw_feature(rules, rng)
        gap = x[a, feature] - x[b, feature]
        usable = gap != 0 and x[a, feature] < TEXT_FLOOR and x[b, feature] < TEXT_FLOOR
        # The gap's own share keeps an outlier, or a feature with no spread on record, from taking over.
        test.weight[j] = gap / (tree.spread[feature] + gap * gap / 16) if usable else 0.0
        test.feature[j] = feature if usable else first
    high, low = project(test, x, a), project(test, x, b)
    test.threshold = _between(low, high, 0.5 + (uniform(rng) - 0.5) * 0.4)
    return -TEXT_FLOOR < low < high < TEXT_FLOOR


@step
def _set_test(test: Any, samples: Samples, scratch: Scratch, rules: Any, n_rows: int, group: int) -> float:
    """Turn a test for one category into one for the set in which a class is commoner than in the node.

    A set that is fitted to the rows gains something even where the categories say nothing, as with ids. Returns
    somewhat more than that, to be taken off its score. With few categories it leaves the test as it is, and returns 0.
    """
    own, everyone = scratch.buckets[0], scratch.buckets[1]
    own[:] = everyone[:] = 0
    salt, mass, own_mass, squares = np.float32(2**23 + below(scratch.rng, 2**23)), 0.0, 0.0, 0.0
    for j in range(n_rows):
        code, row_mass = samples.x[scratch.rows[j], test.feature[0]], float(scratch.masses[j])
        if code >= TEXT_FLOOR:
            own_share = row_mass * (scratch.groups[j] == group)
            own[bucket_of(salt * code)] += own_share
            everyone[bucket_of(salt * code)] += row_mass
            mass, own_mass, squares = mass + row_mass, own_mass + own_share, squares + row_mass * row_mass
    bits = n_used = 0
    for bucket in range(SET_BUCKETS):
        n_used += everyone[bucket] > 0
        bits |= (1 if own[bucket] * mass > own_mass * everyone[bucket] else 0) << bucket
    if n_used < MIN_SET or not bits:
        return 0.0
    test.weight[0], test.threshold = salt, SET_FLOOR * (1 + bits / 2.0**SET_BUCKETS)
    for_each_bucket = 0.7 if rules.entropy else 2 * own_mass / mass * (1 - own_mass / mass)
    for_each_bucket = GAIN_SCALE if rules.n_targets else for_each_bucket
    return (n_used - 1) * for_each_bucket * squares / mass


@inline
def _term(mass: float, entropy: bool) -> float:
    if entropy:
        return mass * math.log2(mass) if mass > 0 else 0.0
    return float(mass) * mass


@inline
def _purity(mass: float, terms: float, entropy: bool) -> float:
    """Minus the impurity of one side, times its mass, up to a constant that no test changes."""
    return terms - _term(mass, True) if entropy else terms / mass


@inline
def _count_right(test: Any, x: np.ndarray, scratch: Scratch, n_rows: int) -> None:
    rows, groups, masses, right = scratch.rows, scratch.groups, scratch.masses, scratch.right
    if is_plain(test):
        feature, sign, threshold = test.feature[0], test.weight[0], test.threshold
        for j in range(n_rows):
            right[groups[j]] += masses[j] & -np.int32(sign * x[rows[j], feature] > threshold)
    else:
        for j in range(n_rows):
            right[groups[j]] += masses[j] & -np.int32(goes_right(test, x, rows[j]))


@inline
def _score(scratch: Scratch, n_groups: int, entropy: bool) -> float:
    """The purity of the two sides just counted. Clears the counts."""
    left = right = 0
    left_terms = right_terms = 0.0
    for g in range(n_groups):
        rest = scratch.total[g] - scratch.right[g]
        left += rest
        right += scratch.right[g]
        left_terms += _term(rest, entropy)
        right_terms += _term(scratch.right[g], entropy)
        scratch.right[g] = 0
    if left == 0 or right == 0:
        return -math.inf
    return _purity(left, left_terms, entropy) + _purity(right, right_terms, entropy)


@inline
def _try(test: Any, x: np.ndarray, rules: Any, scratch: Scratch, n_rows: int, n_groups: int) -> float:
    if rules.n_targets:
        return variance_gain(test, x, scratch, n_rows)
    _count_right(test, x, scratch, n_rows)
    return _score(scratch, n_groups, rules.entropy != 0)


@inline
def _weigh(scratch: Scratch, n_groups: int, entropy: bool) -> tuple[int, int, float, float, float]:
    """The rows' mass, that of all but their largest class, their purity, their purity if every class were
    set apart, and about what setting one class apart would gain."""
    mass = majority = second = 0
    terms = apart = 0.0
    for g in range(n_groups):
        total = scratch.total[g]
        mass += total
        majority, second = max(majority, total), max(second, min(majority, total))
        terms += _term(total, entropy)
        apart += _purity(total, _term(total, entropy), entropy)
    purity = _purity(mass, terms, entropy)
    ideal = (apart - purity) * second / (mass - majority)
    return mass, mass - majority, purity, apart, ideal


@inline
def choose_test(tree: Tree, samples: Samples, rules: Any, scratch: Scratch, start: int, end: int, odd_one: int) -> bool:
    """Leave the best test for members[start:end] in scratch.tests[BEST]; False if none gains enough.

    `odd_one` is a member whose class differs from the first member's. A quick search usually finds a good
    test, and keeps the trees different. Where it finds none, as among many irrelevant features, a thorough
    one follows: more tests, scored on more rows, and then other thresholds for the best feature.
    """
    x, rng, test, chosen = samples.x, scratch.rng, scratch.tests[0], scratch.tests[BEST]
    entropy, found, thorough = rules.entropy != 0, False, rules.adaptive == 0
    while True:
        n_rows = _pick_rows(samples, rules, scratch, len(scratch.rows) if thorough else QUICK_ROWS, start, end, odd_one)
        if rules.n_targets:
            n_groups, (mass, minority, purity, apart, ideal) = 2, centre_rows(samples, rules, scratch, n_rows)
        else:
            n_groups = _group_rows(samples, rules, scratch, n_rows)
            mass, minority, purity, apart, ideal = _weigh(scratch, n_groups, entropy)
        n_strays = (end - start) * minority // mass
        n_tests, n_thresholds = rules.n_tests, 0
        if rules.adaptive and thorough:
            n_tests = min(4 * n_tests, rules.n_features)
            n_thresholds = min(8, n_tests // 2)
        elif rules.adaptive:  # A few stray samples cannot tell many tests apart.
            n_tests = min(n_tests, 6 + n_strays)
        n_oblique = int(n_tests * rules.hyperplane_share + uniform(rng))

        best = purity + (rules.min_gain - 1e-9) * mass
        if found:
            best = max(best, _try(chosen, x, rules, scratch, n_rows, n_groups))
        a, b, group, feature = scratch.rows[0], scratch.rows[0], scratch.groups[0], NONE
        i, n_category_tests = -1, 0
        while (i := i + 1) < n_tests + n_thresholds:
            if i % 4 == 0 or feature == NONE or thorough:  # A pair serves four tests, from the cache.
                first, second = _draw_pair(scratch, n_rows)
                a, b, group = scratch.rows[first], scratch.rows[second], scratch.groups[first]
            feature = chosen.feature[0] if i >= n_tests and found else _differing_feature(rules, x, a, b, rng)
            if feature == NONE or (i >= n_tests and found and not is_plain(chosen)):
                continue
            if i < n_oblique and rules.svm:
                oblique = svm_test(test, feature, tree, rules, x, scratch, n_rows, n_groups)
            else:
                oblique = i < n_oblique and _hyperplane_test(test, feature, tree, rules, x, a, b, rng)
            if not oblique:
                _feature_test(test, feature, x[a, feature], x[b, feature], rng)
            if rules.balanced:
                balance(test, x, scratch, n_rows)
            by_chance = 0.0
            if test.threshold >= TEXT_FLOOR:  # It tries one category of many, so four count as one test.
                if rules.adaptive and n_category_tests % 4 == 0:
                    by_chance = _set_test(test, samples, scratch, rules, n_rows, group)
                n_category_tests += 1
                n_tests += i < n_tests and n_category_tests % 4 != 0
                feature = NONE
            score = _try(test, x, rules, scratch, n_rows, n_groups) - by_chance
            if score > best:
                best, found = score, True
                scratch.tests[BEST] = test
                if best >= apart - 1e-9 * mass:
                    break
        weak = n_strays >= MIN_STRAYS and best - purity < WEAK_GAIN * ideal
        if thorough or not weak or tree.state.voice == NIMBLE:
            return found
        thorough = True
