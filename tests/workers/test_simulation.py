"""A quick set of simulated schedules. `make simulate` runs 10,000."""

import pytest
from simulation import GUARDS, Simulation, try_schedule

# For each guard, a schedule that fails without it. It is tried first.
TELLING = {
    "still_pending": 2,
    "still_current": 0,
    "caught_up": 2,
    "same_branch": 46,
    "same_blobs": 121,
    "same_feed": 52,
    "follows_on": 28,
}


def test_each_sample_is_learnt_once_and_all_readers_agree():
    results = [try_schedule(seed) for seed in {*range(25), *TELLING.values()}]
    assert [failure for _, failure in results if failure] == []
    happened = {event for events, _ in results for event, count in events.items() if count}
    assert happened == {
        "crashes",
        "failovers",
        "damaged checkpoints",
        "damaged feeds",
        "lost changes",
        "resets",
        "poison entries",
        "generations",
        "edits",
    }


def test_a_seed_replays_the_same_calls():
    first, second = Simulation(3), Simulation(3)
    assert first.run() == second.run()
    assert first.scheduler.trace == second.scheduler.trace


@pytest.mark.parametrize("guard", GUARDS)
def test_it_fails_without_a_guard_and_says_how_to_replay_that(guard):
    failure = next(failure for seed in (TELLING[guard], *range(300)) if (failure := try_schedule(seed, guard)[1]))
    assert f"--without {guard}" in failure
