"""Keywords for functions that pass on those which aren't their own."""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.names import suggestion

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def passes_keywords_on(
    name: str, *functions: str
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """To the user's functions, which are its parameters of those names."""

    def decorate(ours: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        signature = inspect.signature(ours)
        own = [key for key, each in signature.parameters.items() if each.kind is each.KEYWORD_ONLY]

        @functools.wraps(ours)
        def checked(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            __tracebackhide__ = True
            given = signature.bind(*args, **keywords).arguments
            used = [key for key in own if key in keywords]
            for fn in functions if keywords else ():
                _check(
                    name, given[fn], len(given.get("args", ())), used, given.get("kwargs", ()), own
                )
            return ours(*args, **keywords)

        return checked

    return decorate


def _check(
    name: str, fn: Any, count: int, used: list[str], passed: Collection[str], own: list[str]
) -> None:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return
    by_name = {
        each.name: each
        for at, each in enumerate(parameters)
        if each.kind is each.KEYWORD_ONLY
        or (each.kind is each.POSITIONAL_OR_KEYWORD and at >= count)
    }
    for key in used:
        if key in by_name and key not in getattr(fn, "keywords", ()):
            clash = (
                f"{key} is a keyword of {name} itself, so it doesn't reach the function's "
                f"parameter of that name; bind that with functools.partial(fn, {key}=...)"
            )
            if by_name[key].default is inspect.Parameter.empty:
                raise InputError(clash)
            warnings.warn(clash, FlopcountWarning, stacklevel=3)
    if all(each.kind is not each.VAR_KEYWORD for each in parameters):
        for key in (key for key in passed if key not in {each.name for each in parameters}):
            hint = suggestion(key, [*own, *by_name])
            raise InputError(f"neither {name} nor the function takes the keyword {key}{hint}")
