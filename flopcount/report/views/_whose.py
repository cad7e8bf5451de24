"""Saying which of a report's jobs each note and warning is about."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from flopcount.core import units
from flopcount.core.result import Result
from flopcount.results.benchmarks import key_of, short_names

_MOST_NAMED = 12

_Sentences = Callable[[Result], Sequence[str]]


def subjects_of(rows: Sequence[Result]) -> list[str]:
    """What each row is about. The parts of a target, and a model's schedules, are about one."""
    keys = [
        key_of(row | {"name": row.get("target") or row.get("name") or row.get("model")})
        for row in map(vars, rows)
    ]
    names = short_names(set(keys))
    return [names[key] for key in keys]


def notes(rows: Sequence[Result], subjects: Sequence[str]) -> Iterator[str]:
    """First those of every job, and then each job's own, together under its name."""
    everyone = dict.fromkeys(subjects)
    shared = defaultdict(list)
    for text, whose in _owners(rows, subjects, lambda row: row.assumptions).items():
        if len(whose) == len(everyone):
            yield text
        else:
            shared[whose].append(text)
    place = {subject: at for at, subject in enumerate(everyone)}
    for whose in sorted(shared, key=lambda whose: (place[whose[0]], -len(whose))):
        yield f"For {_listed(whose, everyone)}: {' '.join(shared[whose])}"


def warnings(rows: Sequence[Result], subjects: Sequence[str]) -> Iterator[str]:
    everyone = dict.fromkeys(subjects)
    for text, whose in _owners(rows, subjects, lambda row: row.warnings).items():
        names_it = len(whose) == 1 and _names(text, whose[0].partition(" (")[0])
        is_plain = names_it or len(whose) == len(everyone)
        yield text if is_plain else f"For {_listed(whose, everyone)}: {text}"


def _names(text: str, name: str) -> bool:
    """As a warning's subject: a job may be called "a" or "memory"."""
    return text.startswith((f"{name}:", f"{name} at ", f"{name} ("))


def _owners(
    rows: Sequence[Result], subjects: Sequence[str], sentences: _Sentences
) -> dict[str, tuple[str, ...]]:
    owners: dict[str, dict[str, None]] = defaultdict(dict)
    for row, subject in zip(rows, subjects, strict=True):
        for text in sentences(row):
            owners[text][subject] = None
    return {text: tuple(whose) for text, whose in owners.items()}


def _listed(whose: Sequence[str], everyone: dict[str, None]) -> str:
    if len(everyone) - len(whose) < min(len(whose) / 2, _MOST_NAMED):
        among = set(whose)
        return f"all but {units.in_words([each for each in everyone if each not in among])}"
    if (more := len(whose) - _MOST_NAMED) > 0:
        return units.in_words(
            [*whose[:_MOST_NAMED], f"{more:,} more, whose rows in JSON or CSV say so"]
        )
    return units.in_words(whose)
