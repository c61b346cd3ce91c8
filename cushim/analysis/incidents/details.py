"""What the streams and the Python threads stood at, from the events that say so."""

from collections.abc import Sequence

from cushim.analysis.incidents.model import Stack, Suspect
from cushim.analysis.lines.files import short_place
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.names.kinds import COMMUNICATION, kind_of
from cushim.recording.events import Event, number, optional_number


def suspect_of(event: Event) -> Suspect:
    return Suspect(
        stream=number(event, "stream"),
        device=optional_number(event, "device"),
        what=event.get("what", "kernel"),
        name=kernel_name(event.get("name", "")),
        mangled=event.get("name", ""),
        grid=_triple(event.get("grid", "")),
        block=_triple(event.get("block", "")),
        later=optional_number(event, "later"),
        lines=_lines(event, "lines"),
        own_line=number(event, "own_line") == 1,
    )


def _triple(text: str) -> list[int] | None:
    words = text.split(",")
    is_sound = len(words) == 3 and all(each.isdecimal() and len(each) < 20 for each in words)
    return [int(each) for each in words] if is_sound else None


def _lines(event: Event, key: str) -> list[str]:
    return [line for line in event.get(key, "").split("\n") if line]


def stacks_of(events: Sequence[Event]) -> list[Stack]:
    """Equal stacks come once. Those of launching threads are first, and then the main thread's."""
    stacks: dict[str, Stack] = {}
    for event in events:
        stack = stacks.setdefault(
            event.get("frames", ""),
            Stack(
                threads=0,
                main=False,
                launches=False,
                line=short_place(event.get("line", "")) or None,
                frames=_lines(event, "frames"),
            ),
        )
        stack["threads"] += 1
        stack["main"] |= number(event, "main") == 1
        stack["launches"] |= number(event, "launches") == 1
    return sorted(stacks.values(), key=lambda each: (not each["launches"], not each["main"]))


def launching_lines(stacks: Sequence[Stack]) -> set[str]:
    """If several threads launch, the main one is the loop's."""
    launching = [each for each in stacks if each["launches"] and each["line"]]
    chosen = [each for each in launching if each["main"]] or launching
    return {each["line"] or "" for each in chosen}


def communicates(suspect: Suspect) -> bool:
    return kind_of(suspect["mangled"]) == COMMUNICATION


def own_work(suspects: Sequence[Suspect]) -> list[Suspect]:
    """Those of the streams that neither wait nor may stand in a communication kernel."""
    waiting = {each["stream"] for each in suspects if each["what"] == "wait" or communicates(each)}
    return [each for each in suspects if each["stream"] not in waiting]


def culprit_work(suspects: Sequence[Suspect]) -> list[Suspect]:
    """What a rank may be stuck in, given that it is not stuck in a collective."""
    others = [each for each in suspects if each["what"] != "wait" and not communicates(each)]
    return own_work(suspects) or others
