"""A fit as the TOML that flopcount ships."""

import json
from collections.abc import Mapping

from flopcount.hardware.constants import Fit

_HEADER = """\
# Written by `python -m bench.refit`. constants.py says what each constant means, and
# uncertainty.py what the spreads do. docs/accuracy.md names the published runs behind them.
"""


def as_toml(fit: Fit) -> str:
    tables = {
        "base": fit.base,
        **{f"factors.{tag}": _that_matter(factors) for tag, factors in sorted(fit.factors.items())},
        "spread": fit.spread,
        "runs": fit.runs,
    }
    return _HEADER + "".join(_table(name, values) for name, values in tables.items() if values)


def _that_matter(factors: Mapping[str, float]) -> dict[str, float]:
    return {name: factor for name, factor in factors.items() if abs(factor - 1) > 0.005}


def _table(name: str, values: Mapping[str, float]) -> str:
    keys = (json.dumps(key) if " " in key else key for key in values)
    lines = (f"{key} = {value:.4g}\n" for key, value in zip(keys, values.values(), strict=True))
    return f"\n[{name}]\n{''.join(lines)}"
