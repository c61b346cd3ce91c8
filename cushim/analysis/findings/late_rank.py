"""The finding of a slow rank, where collectives show that the others wait for it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from cushim.analysis.collectives.lateness import Late, late_ranks
from cushim.analysis.collectives.model import Party
from cushim.analysis.collectives.timings import Timings
from cushim.analysis.findings.instead import Worker, done_instead
from cushim.analysis.findings.model import Evidence, JobFinding
from cushim.analysis.findings.peers import Naming
from cushim.analysis.findings.sharing import is_contended
from cushim.analysis.findings.words import MIN_NS, MIN_SHARE
from cushim.text import counted, duration, percent

SLOW_RANK = "slow_rank"
SLOW_RANK_ADVICE = "Compare its input, its share of the work and its clocks with the others'."
# A rank that is late in this share of the steps is always late.
_ALWAYS = 0.9
# From this many steps on, collectives tell a habit from chance.
_ENOUGH_STEPS = 10


class Rank(Worker, Party):
    """The keys of a report's process that the finding is made of."""


def late_rank_finding(
    processes: Sequence[Rank], timings: Mapping[int, Timings]
) -> JobFinding | None:
    sharing = _sharing(processes)
    found = late_ranks(timings, sharing, MIN_SHARE)
    found = [each for each in found if each.share * each.time_ns >= MIN_NS]
    if not found:
        return None
    late, naming = found[0], Naming(processes, list(timings))
    delay = late.share * (late.step_ns or late.time_ns)
    instead = done_instead(processes, timings, late, takes_turns=late.process in sharing)
    return JobFinding(
        kind=SLOW_RANK,
        title=naming.slow([each.process for each in found]),
        text=" ".join(
            [*_sentences(late, delay, naming), *instead.sentences, *_doubt(processes, late)]
        ),
        advice=instead.advice or SLOW_RANK_ADVICE,
        saving_ns=delay,
        saving_share=late.share,
        per_step=bool(late.step_ns),
        line=None,
        processes=[each.process for each in found],
        evidence=Evidence(
            delay_ns=delay,
            last=late.arrivals.last,
            compared=late.arrivals.compared,
            late_share=late.recurs,
            always=late.recurs >= _ALWAYS,
            idle_ns=instead.idle_ns,
            line=instead.line,
            longer_kernels=instead.kernels,
        ),
    )


def can_be_judged(process: Rank, timings: Timings | None) -> bool:
    """Whether its collectives would have shown it, if it were slow."""
    if not timings or not timings.whole or not (pace := timings.pace) or not pace.step_ns:
        return False
    matched = any(row["matched"] for row in process["collectives"])
    return matched and pace.time_ns >= _ENOUGH_STEPS * pace.step_ns


def _sentences(late: Late, delay_ns: float, naming: Naming) -> Iterator[str]:
    when, often = ("per step", "steps") if late.step_ns else ("in all", "run")
    yield (
        f"{naming.one.title()} {naming.of(late.process)} keeps the others waiting in collectives "
        f"for {duration(delay_ns)} {when}."
    )
    how = "always" if late.recurs >= _ALWAYS else "not always"
    text = f"It is {how} late" + f", but in {late.recurs:.0%} of the {often}" * (how != "always")
    if late.arrivals.last:
        share = percent(late.arrivals.last / late.arrivals.compared)
        text += (
            f", and came last in {share} of the {counted(late.arrivals.compared, 'collective')} "
            f"in which one {naming.one} plainly did"
        )
    yield f"{text}."


def _doubt(processes: Sequence[Rank], late: Late) -> Iterator[str]:
    nccl = processes[late.process]["nccl"]
    if nccl and any(
        each["recorded_ranks"] < (each["ranks"] or 0) for each in nccl["communicators"]
    ):
        yield "Some ranks of its communicators have no recording here, and may be late too."


def _sharing(processes: Sequence[Rank]) -> set[int]:
    """The processes that take turns on their GPU, with each other or with something else."""
    uuids = [_main_gpu(process) for process in processes]
    users = Counter(
        uuid for uuid, each in zip(uuids, processes, strict=True) if each["collectives"]
    )
    return {
        at
        for at, uuid in enumerate(uuids)
        if (uuid and users[uuid] > 1) or is_contended(processes[at]["time"])
    }


def _main_gpu(process: Rank) -> str | None:
    watched = process["watch"]["devices"] if process["watch"] else []
    shares = [(each["busy_share"] or 0, each["uuid"] or "") for each in watched]
    shares += [(each["busy_share"], each["uuid"] or "") for each in process["devices"]]
    return max(shares)[1] if shares else None
