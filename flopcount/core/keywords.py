"""Keywords for functions that pass on those which aren't their own."""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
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
        parameters = inspect.signature(ours).parameters.values()
        own = [p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
        first = [each.name for each in parameters].index(functions[0])
        end = first + len(functions)

        @functools.wraps(ours)
        def checked(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            __tracebackhide__ = True
            theirs = [_unfilled(fn, len(args) - end) for fn in args[first:end] if keywords]
            for key in (key for key in own if key in keywords):
                if any(key in each and each[key].default is not each[key].empty for each in theirs):
                    warnings.warn(_clash(name, key), FlopcountWarning, stacklevel=2)
            try:
                return ours(*args, **keywords)
            except TypeError as error:  # a signature can mislead, so only a failure is explained
                for each in theirs:
                    _explain(name, error, keywords, own, each)
                raise

        return checked

    return decorate


def _unfilled(fn: Any, count: int) -> Mapping[str, inspect.Parameter]:
    """The parameters that neither ``count`` positional arguments nor a partial gives a value."""
    try:
        parameters = inspect.signature(fn).parameters.values()
        inner = inspect.unwrap(fn, stop=lambda each: isinstance(each, functools.partial))
    except (TypeError, ValueError):
        return {}
    return {
        each.name: each
        for at, each in enumerate(parameters)
        if each.kind is each.KEYWORD_ONLY
        or (each.kind is each.POSITIONAL_OR_KEYWORD and at >= count)
        if not (isinstance(inner, functools.partial) and each.name in inner.keywords)
    }


def _explain(
    name: str, error: TypeError, given: Collection[str], own: list[str], theirs: Collection[str]
) -> None:
    for key in (key for key in given if repr(key) in str(error)):
        if key in own and key in theirs:
            raise InputError(_clash(name, key)) from error
        if key not in own and "unexpected keyword" in str(error):
            hint = suggestion(key, [*own, *theirs])
            raise InputError(
                f"neither {name} nor the function takes the keyword {key}{hint}"
            ) from error


def _clash(name: str, key: str) -> str:
    return (
        f"{key} is a keyword of {name} itself, so it doesn't reach the function's parameter of "
        f"that name; bind that with functools.partial(fn, {key}=...)"
    )
