"""No fold parts a group or sees the future, and each row is left out once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import small

from imrelm import GuidedELMRegressor, RELMRegressor
from imrelm.data.cells import Batch
from imrelm.validation.splitter import blocked_folds, forward_splits, group_splits, k_folds


def rows_of(count, group=None):
    return Batch(
        np.zeros((count, 1)), np.zeros((count, 1)), np.ones(count), np.arange(count), group
    )


@given(st.integers(5, 30), st.integers(1, 4), st.integers(0, 99))
def test_folds_are_all_used_and_keep_groups_whole(groups, size, seed):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.arange(groups * size) % groups)
    for scheme in k_folds, blocked_folds:
        fold = scheme(rng.permutation(len(group)), 5, group)
        assert set(fold) == set(range(5))
        assert all(len(set(fold[group == own])) == 1 for own in range(groups))


@given(st.integers(2, 40), st.integers(0, 99))
def test_every_group_is_left_out_once(groups, seed):
    rows = rows_of(3 * groups, np.arange(3 * groups, dtype=np.uint64) // 3)
    splits = group_splits(rows, seed)
    assert sorted(np.concatenate([split.held_out.index for split in splits])) == [*rows.index]
    for split in splits:
        assert set(rows.group[split.trains(rows)]) == set(rows.group) - set(split.held_out.group)


@given(st.integers(100, 500), st.integers(0, 15))
def test_forward_folds_learn_only_from_rows_a_gap_before_them(count, gap):
    splits = forward_splits(rows := rows_of(count), gap, earlier=True)
    held = np.concatenate([split.held_out.index for split in splits])
    assert held.tolist() == [*range(int(0.4 * count), count)]
    for split in splits:
        assert rows.index[split.trains(rows)].tolist() == [*range(split.held_out.index[0] - gap)]


@pytest.mark.parametrize("kind", [RELMRegressor, GuidedELMRegressor])
def test_the_seed_does_not_pick_the_error_of_few_groups(kind):
    rng = np.random.default_rng(0)
    samples, group = rng.normal(size=(40, 3)), np.arange(120) // 3
    X, noise = samples[group] + 0.01 * rng.normal(size=(120, 3)), 0.3 * rng.standard_t(3, 40)
    y = (samples[:, 0] + noise)[group]
    depth = {"max_layers": 1} if kind is GuidedELMRegressor else {}
    models = [small(kind, random_state=seed, **depth).fit(X, y, groups=group) for seed in range(4)]
    errors = np.array([model.history_[0]["error"] for model in models]) / noise.std()
    assert errors.min() > 0.9 and errors.max() < 1.6


def test_a_group_that_is_most_of_the_rows_is_never_left_out():
    rows = rows_of(400, np.maximum(np.arange(400), 379).astype(np.uint64))
    for seed in range(5):
        assert all(split.trains(rows).sum() >= 380 for split in group_splits(rows, seed))
