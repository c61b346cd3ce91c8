"""What to measure and when: the CUSHIM_* variables, checked before the program starts."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from cushim.errors import UsageError
from cushim.launch import core

# Each option of `wrap` that has one value is the variable of the same name.
PLAIN_OPTIONS = (
    "output",
    "repeat",
    "measure",
    "ranks",
    "max-size",
    "drain-time",
    "metrics",
    "sample-rate",
    "plugin",
)


@dataclass(frozen=True)
class Settings:
    variables: dict[str, str]
    kinds: frozenset[str]  # of the triggers
    signals: frozenset[int]  # those that triggers name
    calls: tuple[str, ...]  # the entry points that triggers name

    @property
    def measures(self) -> list[str]:
        return [word.strip() for word in self.variables.get("CUSHIM_MEASURE", "gpu").split(",")]

    @property
    def needs_runtime(self) -> bool:
        return "calls" in self.measures or any(map(is_runtime_call, self.calls))


def is_runtime_call(name: str) -> bool:
    return name.lstrip("_").startswith("cuda")


def read_settings(
    options: Mapping[str, str | None], starts: Sequence[str], stops: Sequence[str]
) -> Settings:
    """An option that is not given is taken from its variable, if that is set."""
    variables = {}
    for option in PLAIN_OPTIONS:
        name = "CUSHIM_" + option.upper().replace("-", "_")
        given = options.get(option)
        if given == "":
            raise UsageError(f"--{option} is empty. Give it a value, or leave it out.")
        if value := given or os.environ.get(name):
            core.check_variable(name, value, f"--{option}" if given else name)
            variables[name] = value

    details: dict[str, list[str]] = {}
    for role, given_triggers in (("start", starts), ("stop", stops)):
        name = f"CUSHIM_{role.upper()}"
        given_as = f"--{role}" if given_triggers else name
        triggers = given_triggers or list(core.split_triggers(os.environ.get(name, "")))
        for trigger in triggers:
            try:
                detail = core.check_trigger(trigger, stops=role == "stop")
            except UsageError as error:
                raise UsageError(f"{given_as}: {error}") from None
            details.setdefault(trigger.partition(":")[0], []).append(detail)
        variables[name] = "".join(f"{trigger}\n" for trigger in triggers)
        core.check_variable(name, variables[name], given_as)
    signals = frozenset(map(int, details.get("signal", ())))
    return Settings(variables, frozenset(details), signals, tuple(details.get("call", ())))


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
