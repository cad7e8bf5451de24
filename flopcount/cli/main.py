"""The entry point: picks the command, and turns what goes wrong into an exit status.

A command is a module with ``EXAMPLE``, ``add_arguments(parser)`` and ``run(args, progress)``, which
yields rows. A gate also has ``failed(rows)``. `report` has ``read_saved(args)`` and no ``run``.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from flopcount.cli import output
from flopcount.core.errors import FlopcountError, InputError
from flopcount.core.names import choose, suggestion
from flopcount.core.version import __version__

COMMANDS = {
    "densenet": "what FreezeOut saves on a DenseNet, counted and measured",
    "freezeout": "what FreezeOut saves on any zoo model or loss function",
    "count": "FLOPs, bytes and memory of a model or any JAX function",
    "bench": "time kernels, models and your own functions against the machine's limit",
    "profile": "device time in a recorded profiler trace",
    "calibrate": "measure this machine for predictions",
    "data": "summarise or export a dataset",
    "train": "train on real data, and set predicted run time against actual",
    "plan": "predict time, memory and cost on any hardware",
    "compare": "gate on counts and timings, between saved runs or git revisions",
    "report": "turn saved records into one document",
    "setup": "install the GPU or TPU compiler that --verify uses",
    "list": "the models, devices and kernels that flopcount knows",
}
_MODULES = {"list": "listing"}

BAD_INPUT = 2
INTERRUPTED = 130


class Invocation(NamedTuple):
    name: str
    command: ModuleType
    args: argparse.Namespace


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviated flag would stop working as soon as a release added a longer one.
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=layout, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(message.removeprefix("argument "))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: output.tell("warning", str(message))
            return _run(list(sys.argv[1:] if argv is None else argv))
    except FlopcountError as error:
        output.tell("error", str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        output.tell("error", f"{where}{error.strerror or error}")
    except MemoryError:
        output.tell("error", "this machine ran out of memory; try a smaller batch or input")
    except KeyboardInterrupt:
        return INTERRUPTED
    return BAD_INPUT


def _run(argv: list[str]) -> int:
    if not argv or argv[0].startswith("-"):
        parser = _top_parser()
        parser.parse_args(argv)
        parser.print_help()
        return 0
    name, command, args = parse(argv)
    if hasattr(command, "read_saved"):
        output.deliver_saved(args, command.read_saved)
        return 0
    rows = output.deliver(name, args, command.run)
    return int(hasattr(command, "failed") and command.failed(rows))


def parse(argv: Sequence[str]) -> Invocation:
    name = choose(argv[0], COMMANDS, "command")
    command = import_module(f"flopcount.cli.{_MODULES.get(name, name)}")
    parser = _Parser(
        prog=f"flopcount {name}",
        description=f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.",
        epilog=f"example:\n  {command.EXAMPLE}",
    )
    command.add_arguments(parser)
    output.add_arguments(parser)
    args, extras = parser.parse_known_intermixed_args(argv[1:])
    if extras:
        _refuse(extras[0], parser)
    return Invocation(name, command, args)


def _refuse(word: str, parser: argparse.ArgumentParser) -> NoReturn:
    if not word.startswith("-"):
        raise InputError(f"unexpected argument {word!r}; see {parser.prog} --help")
    flag = word.partition("=")[0]
    raise InputError(f"unknown option {flag}{suggestion(flag, parser._option_string_actions)}")


def _top_parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="flopcount",
        usage="flopcount COMMAND [options]",
        description="A FLOP estimator and compute benchmark for JAX.",
        epilog=f"commands:\n{commands}\n\nexample:\n  flopcount densenet --growth",
    )
    parser.add_argument("--version", action="version", version=f"flopcount {__version__}")
    return parser
