"""The entry point: picks the command, and turns what goes wrong into an exit status."""

import gc
import sys
import warnings
from collections.abc import Callable, Sequence

from flopcount.api.commands import COMMANDS
from flopcount.cli import flags
from flopcount.cli.console import accept_any_text
from flopcount.cli.delivery import deliver, tell
from flopcount.cli.interrupts import INTERRUPTED, leave_at_once
from flopcount.core.errors import FlopcountError
from flopcount.core.garbage import without_garbage_collection
from flopcount.core.names import choose
from flopcount.core.options import Command
from flopcount.core.version import __version__
from flopcount.report.output import Output

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if not words or words[0].startswith("-"):
        return _status_of(lambda: _introduce(words))
    status = _status_of(lambda: deliver(*parse(words)))
    if argv is None:  # the process is this command's own, and ends with it
        if status == INTERRUPTED:
            leave_at_once()
        if "jax" not in sys.modules:  # so no user's code has run, and nothing awaits collection
            gc.freeze()
    return status


def script(name: str, kind: type[Command]) -> int:
    """The same for a command that is a script of its own."""
    summary = (kind.__doc__ or name).rstrip(".")
    return _status_of(lambda: deliver(name, *flags.parse(kind, sys.argv[1:], name, summary)))


def parse(words: Sequence[str]) -> tuple[str, Command, Output]:
    name = choose(words[0], COMMANDS, "command")
    listed = COMMANDS[name]
    with without_garbage_collection():  # nothing that is imported is garbage
        kind = listed.load()
    return name, *flags.parse(kind, words[1:], f"flopcount {name}", listed.summary)


def _status_of(work: Callable[[], int]) -> int:
    accept_any_text()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell("warning", str(message))
            return work()
    except FlopcountError as error:
        tell("error", str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        tell("error", f"{where}{error.strerror or error}")
    except MemoryError:
        tell("error", "this machine ran out of memory; try a smaller batch or input")
    except KeyboardInterrupt:
        return INTERRUPTED
    return BAD_INPUT


def _introduce(words: Sequence[str]) -> int:
    commands = "\n".join(f"  {name:<10} {each.summary}" for name, each in COMMANDS.items())
    parser = flags.Parser(
        prog="flopcount",
        usage="flopcount COMMAND [options]",
        description="A FLOP estimator and compute benchmark for JAX.",
        epilog=f"commands:\n{commands}\n\nexample:\n  flopcount densenet --growth",
    )
    parser.add_argument("--version", action="version", version=f"flopcount {__version__}")
    parser.parse_args(words)
    parser.print_help()
    return 0
