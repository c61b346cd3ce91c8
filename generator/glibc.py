"""What must be undone for code that is linked against a new glibc to run on 2.17.

If the shim comes to call another function that has moved, a test of the vendored folder fails, and
the function belongs here.
"""

from dataclasses import dataclass

OLDEST = "2.17"


@dataclass(frozen=True)
class Moved:
    """A library whose functions are now in libc."""

    name: str
    soname: str
    versions: dict[str, list[str]]  # on x86-64

    def versions_on(self, machine: str) -> dict[str, list[str]]:
        if machine == "x86_64":
            return self.versions
        return {f"GLIBC_{OLDEST}": [name for names in self.versions.values() for name in names]}


MOVED = (
    Moved(
        "dl",
        "libdl.so.2",
        {
            "GLIBC_2.2.5": ["dladdr", "dlclose", "dlerror", "dlopen", "dlsym", "dlvsym"],
            "GLIBC_2.3.3": ["dladdr1", "dlinfo"],
        },
    ),
    Moved(
        "pthread",
        "libpthread.so.0",
        {
            "GLIBC_2.2.5": [
                "pthread_attr_getstack",
                "pthread_attr_setstacksize",
                "pthread_create",
                "pthread_detach",
                "pthread_getattr_np",
                "pthread_getcpuclockid",
                "pthread_getspecific",
                "pthread_join",
                "pthread_key_create",
                "pthread_kill",
                "pthread_mutex_timedlock",
                "pthread_mutex_trylock",
                "pthread_once",
                "pthread_setspecific",
                "pthread_sigmask",
            ],
            "GLIBC_2.12": ["pthread_getname_np", "pthread_setname_np"],
        },
    ),
)
# From 2.38 on, the headers turn these into __isoc23_strtol and so on.
CONVERSIONS = {
    "strtol": "long",
    "strtoll": "long long",
    "strtoul": "unsigned long",
    "strtoull": "unsigned long long",
}
WRAPPED = ("__libc_start_main", *(f"__isoc23_{n}" for n in CONVERSIONS))
