import math
from random import Random

import pytest
from deap import tools

from evoknn.evolution import AdaptiveVariation, IntegerGenes, Tournament, Variation, evolve, loop

GENES = IntegerGenes([2] * 20)


def one_max(evaluate=sum, **options):
    rng = Random(0)
    population = [GENES.create(rng) for _ in range(20)]
    vary = Variation(GENES.crossover, GENES.mutate)
    return evolve(population, evaluate, vary, random_state=0, **options)


def test_it_finds_the_optimum_and_never_loses_its_best():
    result = one_max(generations=60)
    assert (result.best, result.best_score, result.stopped_by) == ((1,) * 20, (20,), "generations")
    assert isinstance(result.logbook, tools.Logbook)
    assert result.logbook.select("gen") == list(range(61))
    assert result.logbook.select("max") == sorted(result.logbook.select("max"))
    assert result.scores == [(sum(genome),) for genome in result.population]


def test_the_best_is_remembered_without_an_elite():
    result = one_max(elite=0, select=Tournament(1), generations=30)
    assert result.best_score[0] == max(result.logbook.select("max")) > result.logbook[-1]["max"]


def test_patience_counts_generations_since_the_last_improvement():
    result = one_max(patience=4)
    best = result.logbook.select("max")
    assert result.stopped_by == "patience"
    assert best[-6] < best[-5] == best[-1]


def test_max_time_ends_the_run(monkeypatch):
    seen = []  # each generation takes a second
    monkeypatch.setattr(loop, "monotonic", lambda: len(seen))
    result = one_max(max_time=3, callbacks=[seen.append])
    assert (result.generation, result.stopped_by) == (2, "max_time")


def test_every_callback_sees_every_generation_and_one_can_stop_the_run():
    seen = []
    result = one_max(callbacks=[lambda state: state.generation == 3, seen.append, repr])
    assert [state.generation for state in seen] == [0, 1, 2, 3]
    assert result.stopped_by == "callback"


def test_nan_never_wins():
    result = one_max(lambda genome: math.nan if genome[0] else sum(genome), generations=20)
    assert result.best[0] == 0
    assert all(map(math.isfinite, result.logbook.select("avg")))


def test_only_changed_genomes_are_evaluated_even_if_changed_in_place():
    def vary(parents, rng):
        parents[0][0] += 1
        return parents

    start = [[0], [0], [0]]
    result = evolve(start, sum, vary, generations=5, random_state=0)
    assert result.logbook.select("nevals") == [3, 1, 1, 1, 1, 1]
    assert result.scores == [(genome[0],) for genome in result.population]
    assert start == [[0], [0], [0]]


def test_a_tournament_picks_the_best_as_often_as_theory_says():
    winners = Tournament(3)([(0,), (2,), (1,), (-1,)], 10_000, Random(0))
    assert winners.count(1) / 10_000 == pytest.approx(1 - 0.75**3, abs=0.02)


def test_progress_goes_to_standard_error_on_request(capsys):
    one_max(generations=3)
    assert capsys.readouterr() == ("", "")
    result = one_max(generations=3, verbose=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "3/3" in err
    assert f"best {result.best_score[0]:.4f}" in err


def test_bad_settings_name_their_cause():
    with pytest.raises(ValueError, match="population of 20 leaves no room"):
        one_max(elite=20)
    with pytest.raises(ValueError, match="0 children for 1 parents"):
        evolve([1, 2], float, lambda parents, rng: [])


@pytest.mark.parametrize("useful", ["crossover", "mutation"])
def test_adaptive_rates_follow_the_operator_that_succeeds(useful):
    vary = AdaptiveVariation(
        lambda first, second, rng: (first + (useful == "crossover"), second),
        lambda genome, rng: genome + (useful == "mutation"),
    )
    result = evolve([0] * 30, float, vary, generations=5, callbacks=[vary.observe], random_state=0)
    first, *_, last = result.logbook.select("crossover_rate")
    assert (first, last) == (0.5, pytest.approx(0.9 if useful == "crossover" else 0.1, abs=0.01))
