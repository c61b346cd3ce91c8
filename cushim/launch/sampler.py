"""The sampler, as the command line uses it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cushim.build_shim.folder import Proxies, packaged
from cushim.counters.catalogue import read_catalogue
from cushim.counters.sampler import Sampler, SamplerError
from cushim.errors import UsageError
from cushim.launch.choice import find_driver
from cushim.launch.environment import with_cupti_folders


def own_sampler() -> Sampler:
    """The one that came with cushim, on the driver and the CUPTI that `wrap` would find."""
    return Sampler(packaged().lib, with_cupti_folders(), find_driver(None))


@contextmanager
def sampler_ahead(proxies: Proxies, environment: Mapping[str, str], driver: Path) -> Iterator[None]:
    """Has the first GPU's sampler ready for the job, and refuses metrics that it cannot sample.

    Any other failure is left to the proxy: the program may bring a CUPTI of its own, or run on
    another GPU.
    """
    unloaded = {name: value for name, value in environment.items() if name != "LD_PRELOAD"}
    sampler = Sampler(proxies.lib, unloaded, driver)
    with sampler.prepared() as refusal:
        if refusal and refusal.code in ("metric", "passes") and "CUSHIM_METRICS" in environment:
            raise UsageError(f"--metrics: {refusal}{_suggestion(sampler, refusal)}")
        yield


def _suggestion(sampler: Sampler, refusal: SamplerError) -> str:
    if refusal.code == "metric":
        with suppress(SamplerError):
            name = str(refusal).split()[0]
            names = read_catalogue(sampler, "0").nearest(name)
            if name in names:
                return " The chip has that one, but this GPU lacks the hardware or hides it."
            if names:
                return f" Did you mean {' or '.join(names)}?"
    return ""
