"""What a run records of each generation: its fitness, its trees, and what its variations did."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from deap.tools import Logbook

from ..common import listing
from ..expression.trees import Tree, identity
from ..json_values import read_value, write_or_text
from .selection import Score

Genome = TypeVar("Genome")

_TALLIES = "_tries", "_successes"
_NEEDED = "gen", "nevals", "max", "avg", "evaluations", "seconds"  # to go on with a run
_OF_TREES = "size", "best_size", "depth", "diversity", "behaviours"


class Traits(NamedTuple):
    """What the history says of an individual besides its score."""

    size: int
    depth: int
    formula: Hashable
    behaviour: Hashable  # individuals share it if they predict alike


class Described(tuple[float, ...]):
    """A score with its individual's traits, which so are found only once, and in the workers."""

    traits: Traits


def described(score: Iterable[float], trees: Sequence[Tree], size: int, behaviour: Any) -> Score:
    depth, formula = max([tree.height for tree in trees]), tuple(map(identity, trees))
    found = Described(score)
    found.traits = Traits(size, depth, formula, behaviour)
    return found


def with_traits_of(source: object, score: Iterable[float]) -> Score:
    if not isinstance(source, Described):
        return tuple(score)
    found = Described(score)
    found.traits = source.traits
    return found


class Children(list[Genome]):
    """Children, with the places of those that each variation had a part in."""

    def __init__(self, genomes: Iterable[Genome], variations: Iterable[str]) -> None:
        super().__init__(genomes)
        self.made_by: dict[str, list[int]] = {name: [] for name in variations}
        self.idle: set[tuple[str, int]] = set()  # tries that changed nothing, and so earn nothing

    def vary(self, place: int, genome: Genome, variation: str) -> None:
        """Put in what a variation made of the child that was there.

        The same object may have been changed in place, so only an equal copy counts as unchanged.
        """
        self.made_by[variation].append(place)
        if genome is not self[place] and (genome == self[place]) is True:
            self.idle.add((variation, place))
        self[place] = genome

    def replace(self, place: int, genome: Genome, variation: str) -> None:
        """Put in a child that owes nothing to the variations so far."""
        self[place] = genome
        self.made_by = {name: [p for p in own if p != place] for name, own in self.made_by.items()}
        self.made_by[variation].append(place)
        self.idle.discard((variation, place))


def tallies(children: Sequence[Any], are_fitter: Sequence[bool]) -> dict[str, int]:
    """How often each variation was tried, and how often its child beat the parent."""
    everyone = {"variation": list(range(len(children)))}
    counts: dict[str, int] = {}
    idle = children.idle if isinstance(children, Children) else set()
    for name, places in (children.made_by if isinstance(children, Children) else everyone).items():
        own = set(places) if are_fitter else set()
        outcomes = [are_fitter[place] and (name, place) not in idle for place in own]
        counts |= {f"{name}_tries": len(outcomes), f"{name}_successes": sum(outcomes)}
    return counts


class Record(dict[str, Any]):
    """One generation. Records that differ only in `seconds` are equal, as a repeated run's are."""

    def timeless(self) -> dict[str, Any]:
        return {name: value for name, value in self.items() if name != "seconds"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and self.timeless() == Record(other).timeless()

    def __ne__(self, other: object) -> bool:
        return not self == other


def new_logbook(records: Iterable[dict[str, Any]] = ()) -> Logbook:
    """A logbook of copies of the records. It prints no tallies, which would not fit a line."""
    logbook = Logbook()
    logbook.extend(map(Record, records))
    names = dict.fromkeys(name for record in logbook for name in record)
    logbook.header = [name for name in names if not name.endswith(_TALLIES)] or None
    return logbook


def record_generation(
    logbook: Logbook,
    scores: Sequence[Score],
    evaluations: int,
    seconds: float,
    counts: dict[str, int] | None = None,
) -> Logbook:
    valid = [score[0] for score in scores if score[0] > -math.inf] or [-math.inf]
    record = Record(gen=len(logbook), nevals=evaluations, max=max(valid), avg=fmean(valid))
    if len(traits := [s.traits for s in scores if isinstance(s, Described)]) == len(scores):
        sizes, depths, formulas, behaviours = zip(*traits, strict=True)
        record.update(
            size=fmean(sizes),
            best_size=sizes[scores.index(max(scores))],
            depth=fmean(depths),
            diversity=len(set(formulas)) / len(scores),
            behaviours=len(set(behaviours)) / len(scores),
        )
    before = (logbook[-1].get("evaluations") or sum(logbook.select("nevals"))) if logbook else 0
    record.update(counts or {}, evaluations=before + evaluations, seconds=seconds)
    if len(logbook) == 1:  # only now are the variations' names known
        logbook[0].update(dict.fromkeys(counts or (), 0))
    logbook.append(record)
    logbook.header = logbook.header or list(record)
    return logbook


def record_statistics(logbook: Logbook, statistics: Mapping[str, Any]) -> None:
    """Add a user's own to the latest generation."""
    ours = _NEEDED + _OF_TREES * ("behaviours" in logbook[-1])
    if taken := [name for name in statistics if name in ours or not isinstance(name, str)]:
        raise ValueError(f"A callback's statistic cannot be named {listing(taken)}.")
    logbook[-1].update(statistics)
    logbook.header += [name for name in statistics if name not in logbook.header]


def first_generation(scores: Sequence[Score], seconds: float) -> Logbook:
    """The history of a fit that ended before its search had begun."""
    return record_generation(Logbook(), scores, len(scores), seconds)


def write_history(history: Logbook) -> list[Any]:
    """For a model file. It has no seconds, so that a seed fixes the file."""
    return write_records(Record(record).timeless() for record in history)


def write_records(records: Iterable[Mapping[str, Any]]) -> list[Any]:
    return [{key: write_or_text(value) for key, value in record.items()} for record in records]


def read_history(data: Any) -> Logbook:
    return new_logbook({key: read_value(value) for key, value in record.items()} for record in data)
