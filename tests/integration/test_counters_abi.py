"""The sampler's pm.h against NVIDIA's headers, and its plan against a real CUPTI."""

import re

import pytest

from cushim.counters.sampler import Sampler, SamplerError
from cushim.generator.sources import SHIM
from cushim.launch.sampler import own_sampler
from support.fakes import build, pm

OURS = SHIM / "programs/sampler/pm.h"
HEADERS = (
    "cupti_pmsampling.h",
    "cupti_profiler_host.h",
    "cupti_profiler_target.h",
    "cupti_target.h",
)
CONSTANTS = {
    "PM_OUT_OF_MEMORY": "CUPTI_ERROR_OUT_OF_MEMORY",
    "PM_PROFILER_TYPE": "CUPTI_PROFILER_TYPE_PM_SAMPLING",
    "PM_TRIGGER_CYCLES": "CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL",
    "PM_TRIGGER_TIME": "CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL",
    "PM_METRIC_TYPES": "CUPTI_METRIC_TYPE__COUNT",
    "26": "CUPTI_ERROR_HARDWARE_BUSY",
    "35": "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
}
# What only later versions have, and the sampler leaves out for earlier ones.
ADDED = {("12.6", "PmSamplingSetConfig"): 1}


def fields_of(body):
    return re.findall(r"(\w+)\s*;", body)


@pytest.mark.parametrize("version", pm.WHEELS)
def test_our_declarations_agree_with_the_header(version, tmp_path):
    flags = pm.include_flags(version)
    source = tmp_path / "check.cpp"
    includes = "".join(f'#include "{name}"\n' for name in ("cuda.h", *HEADERS))
    source.write_text(includes)
    build.cc("-E", "-P", *flags, source, "-o", tmp_path / "all.ii", compiler="c++")
    theirs = (tmp_path / "all.ii").read_text()

    checks = [f"{ours} == (int){name}" for ours, name in CONSTANTS.items()]
    declared = re.findall(r"^PARAMETERS\((\w+), \w+,([^)]*)\)", OURS.read_text(), re.M)
    assert {name for name, _ in declared} == set(re.findall(r"X\((\w\w+)\)", OURS.read_text()))
    for name, body in declared:
        (kind,) = re.findall(rf"\bcupti{name}\((\w+) ?\*", theirs)
        (their_body,) = re.findall(rf"\{{([^{{}}]*)\}} *{kind};", theirs)
        fields = ["size", "reserved", *fields_of(body)]
        their_fields = fields_of(their_body)
        shared = len(fields) - ADDED.get((version, name), 0)
        for ours, other in zip(fields[:shared], their_fields[:shared], strict=True):
            mine, its = f"((struct {name} *)0)->{ours}", f"(({kind} *)0)->{other}"
            checks.append(f"offsetof(struct {name}, {ours}) == offsetof({kind}, {other})")
            checks.append(f"sizeof({mine}) == sizeof({its})")
            checks.append(f"is_pointer_v<decltype({mine})> == is_pointer_v<decltype({its})>")
        if shared == len(fields):
            last = their_fields[shared - 1]
            checks.append(f"{name}_size == CUPTI_PROFILER_STRUCT_SIZE({kind}, {last})")
    source.write_text(
        f'{includes}#include "{OURS}"\n#include <type_traits>\nusing std::is_pointer_v;\n'
        + "".join(f"static_assert({check});\n" for check in checks)
    )
    build.cc("-fsyntax-only", "-std=c++17", *flags, source, compiler="c++")


def check_with_real_cupti(chip, metrics):
    sampler = own_sampler()
    try:
        Sampler(sampler.lib, {**sampler.environment, "CUSHIM_METRICS": metrics}).check(chip)
    except SamplerError as refusal:
        if refusal.code == "old-cupti":
            pytest.skip("needs CUPTI 12.6 or later, which plans for a chip without a GPU")
        raise


@pytest.mark.parametrize("chip", ["TU104", "GA100", "GA102", "GH100"])
def test_the_real_cupti_fits_the_presets_in_one_pass(chip):
    check_with_real_cupti(chip, "default,nvlink,occupancy,pcie")


def test_the_real_cupti_takes_each_part_of_a_split():
    with pytest.raises(SamplerError) as refusal:
        check_with_real_cupti("GH100", "default,sm__inst_executed_pipe_cbu_pred_on_any.sum")
    if refusal.value.code == "metric":
        pytest.skip("this CUPTI lacks the metric that needs the second pass")
    parts = re.findall(r"--metrics (\S+)", str(refusal.value))
    assert [part.count(",") + 1 for part in parts] == [4, 1]
    for part in parts:
        check_with_real_cupti("GH100", part)
