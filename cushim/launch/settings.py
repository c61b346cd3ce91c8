"""What to measure and when: the CUSHIM_* variables, checked before the program starts."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from cushim.errors import UsageError
from cushim.launch import core

_IS_ON = dict.fromkeys(("", "1", "on", "yes", "true"), True)
_IS_ON |= dict.fromkeys(("0", "off", "no", "false", "none"), False)


@dataclass(frozen=True)
class Settings:
    variables: dict[str, str]
    signals: frozenset[int] = frozenset()  # those that triggers name
    calls: tuple[str, ...] = ()  # the entry points that triggers name
    summary: bool = True

    @property
    def measures(self) -> list[str]:
        return [word.strip() for word in self.variables.get("CUSHIM_MEASURE", "gpu").split(",")]

    @property
    def needs_runtime(self) -> bool:
        return core.needs_runtime(self.variables)


def option_variables() -> list[str]:
    return list(dict.fromkeys(option.variable for option in core.options()))


def read_settings(given: Sequence[tuple[str, str]], *, no_summary: bool = False) -> Settings:
    """`given` has options with their values. Any other is taken from its variable, if set."""
    variables = {name: os.environ[name] for name in option_variables() if os.environ.get(name)}
    core.take_options(variables, given)
    for name, value in variables.items():
        core.check_variable(name, value, name)

    details: dict[str, list[str]] = {"signal": [], "call": []}
    for name in ("CUSHIM_START", "CUSHIM_STOP"):
        for trigger in core.split_triggers(variables.get(name, "")):
            detail = core.check_trigger(trigger, stops=name == "CUSHIM_STOP")
            details.setdefault(trigger.partition(":")[0], []).append(detail)
    signals, calls = frozenset(map(int, details["signal"])), tuple(details["call"])
    return Settings(variables, signals, calls, summary=not no_summary and _wants_summary())


def _wants_summary() -> bool:
    value = os.environ.get("CUSHIM_SUMMARY", "")
    try:
        return _IS_ON[value.strip().lower()]
    except KeyError:
        raise UsageError(
            f"CUSHIM_SUMMARY: {value!r} is neither on nor off. Write 1 or 0."
        ) from None


def check_entry_point(name: str, exports: Mapping[str, bool], newest: Collection[str]) -> None:
    """`exports` are those of the proxies in use, and `newest` those of cushim's own."""

    def is_among(symbols: Collection[str]) -> bool:
        stem = name.lstrip("_")
        return any(core.names_entry_point(name, symbol) for symbol in symbols if stem in symbol)

    if is_among([symbol for symbol, is_seen in exports.items() if is_seen]):
        return
    if is_among(exports):
        raise UsageError(f"no header declares {name}, so its calls cannot be seen. Name another.")
    if is_among(newest):
        raise UsageError(
            f"{name} is newer than the proxies in use. "
            "Make newer ones with `cushim generate --cuda latest`."
        )
    import difflib

    from cushim.generator.model import base_name

    known = {base_name(symbol).lower(): base_name(symbol) for symbol in exports}
    nearest = [known[each] for each in difflib.get_close_matches(name.lower(), known, 3, 0.6)]
    cure = (
        f"Did you mean {' or '.join(nearest)}?"
        if nearest
        else "Name one as CUDA's manual does, such as cudaMalloc or cuLaunchKernel."
    )
    raise UsageError(f"'{name}' is no entry point of the driver or the runtime. {cure}")
