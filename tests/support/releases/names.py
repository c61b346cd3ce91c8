"""Print what the public Python names offer, one fact a line. Usage: names.py RECORDING

It runs as a program of its own, so that it can import a released cushim.
"""

import inspect
import sys
import warnings
from pathlib import Path

import numpy as np

import cushim
from cushim.errors import CushimError
from cushim.recording.counters import counters_of
from cushim.recording.find import find
from cushim.recording.read import read
from cushim.recording.tables import Recording


def ways_to_call(name, function):
    """A new optional parameter only adds to these. A new required one changes them."""
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    required = [each for each in parameters if each.default is each.empty]
    keywords = [f"{each.name}=..." for each in required if each.kind == each.KEYWORD_ONLY]
    for count in range(len(set(required) & set(positional)), len(positional) + 1):
        yield f"{name}({', '.join([each.name for each in positional[:count]] + keywords)})"
    for each in parameters:
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            default = "..." if each.default is each.empty else repr(each.default)
            yield f"{name} takes {each.name}={default}"


def attributes(name, value):
    """Everything that can be reached from a value without an underscore."""
    plain = (bool, int, str, dict, list, np.ndarray, Path)
    if kind := next((each for each in plain if isinstance(value, each)), None):
        yield f"{name}: {kind.__name__}"
        for item in value if kind is list else ():
            yield from attributes(f"{name}[]", item)
    elif inspect.ismethod(value):
        yield from ways_to_call(name, value)
    elif type(value).__module__.startswith("cushim."):
        if hasattr(value, "__len__"):
            yield f"len({name})"
        for attribute in dir(value):
            if not attribute.startswith("_"):
                yield from attributes(f"{name}.{attribute}", getattr(value, attribute))


def facts(folder):
    for function in (cushim.load, find, read, counters_of):
        yield from ways_to_call(function.__name__, function)
    found = find([folder])
    recording = read(found.sources[0])
    yield f"read gives a Recording: {isinstance(recording, Recording)}"
    yield from attributes("find()", found)
    yield from attributes("read()", recording)
    yield from attributes("counters_of()", counters_of(recording))
    for name, function in (("load", cushim.load), ("find", lambda path: find([path]))):
        try:
            function(folder / "absent")
        except CushimError:
            yield f"{name} raises CushimError for a path that does not exist"
    warnings.simplefilter("ignore")
    for name, table in cushim.load(folder).items():
        yield from (f"load()[{name}].{field.name}: {field.type}" for field in table.schema)


print("\n".join(facts(Path(sys.argv[1]))))
