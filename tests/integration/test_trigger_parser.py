"""Seeded properties of the one trigger parser, which also runs here under the sanitizers."""

import os
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cushim.errors import UsageError
from cushim.generator.sources import SHIM
from cushim.launch import core

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)

PIECES = [
    *("launch", "kernel", "call", "time", "nvtx", "signal", "file", "manual", "exit", "context"),
    *("step", "steady", "slow-step", "regex", "RTMIN", "USR2", "cuInit", "ms", "h", "x", "é"),
    *":::@,;.*+-[](){}\\ %d\n",
    *("--key", "token=", "://", "'", '"', "Bearer ", "hf_", "-c", "~"),
    *("0", "1", "9" * 19, "18446744073709551616", "a" * 1020),
]
junk = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
names = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,20}", fullmatch=True).filter(lambda n: n != "regex")
counts = st.integers(1, 2**62)
valid = st.one_of(
    counts.map("launch:{}".format),
    st.builds("kernel:{}::{}<1,2>:{}".format, names, names, counts),
    st.builds("call:{}:{}".format, names, counts),
    st.builds("time:{}.{}{}".format, *[st.integers(1, 9999)] * 2, st.sampled_from(["", "ms", "h"])),
    st.builds("nvtx:{} {}@{}".format, names, names, names),
    names.map("file:/{}".format),
    st.sampled_from(["manual", "profiler", "signal:usr1", "signal:RTMIN+2"]),
)


@seeded
@given(junk, st.booleans())
def test_any_text_is_accepted_or_refused_with_a_reason(text, stops):
    try:
        core.check_trigger(text, stops=stops)
    except UsageError as error:
        assert f"'{text[:100]}" in str(error) or "one line of at most 1024 bytes" in str(error)
    else:
        assert list(core.split_triggers(f"{text}\n")) == [text.lstrip()]


@seeded
@given(st.lists(valid, min_size=1, max_size=16), st.sampled_from(["\n", ",", ", ", ";"]))
def test_valid_triggers_survive_being_listed(triggers, separator):
    assert list(core.split_triggers(separator.join(triggers))) == triggers
    core.check_variable("CUSHIM_START", separator.join(triggers), "")


@seeded
@given(names, counts)
def test_a_call_triggers_count_is_no_part_of_its_name(name, count):
    assert core.check_trigger(f"call:{name}:{count}", stops=False) == name


@seeded
@given(st.integers(max_value=0) | st.integers(min_value=2**62 + 1))
def test_a_count_out_of_range_is_refused(count):
    with pytest.raises(UsageError):
        core.check_trigger(f"launch:{count}", stops=True)


FEEDER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "config/options.h"
#include "config/secrets.h"

int main(void)
{
    static const char *const names[] = {"CUSHIM_START", "CUSHIM_STOP", "CUSHIM_OUTPUT",
        "CUSHIM_RANKS", "CUSHIM_MEASURE", "CUSHIM_REPEAT", "CUSHIM_MAX_SIZE", "CUSHIM_DRAIN_TIME",
        "CUSHIM_METRICS", "CUSHIM_PLUGIN"};
    char *text = NULL, error[ERROR_BYTES];
    for (size_t size = 0; getdelim(&text, &size, '\0', stdin) > 0;) {
        putchar('0' + cushim_check_trigger(text, false, error));
        for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
            cushim_check_variable(names[i], text, error);
            cushim_check_variable(names[i], strchr(text, ':') + 1, error);
        }
        /* In a block of its own size, and with arguments that end where the semicolons were. */
        char *line = strdup(strchr(text, ':') + 1);
        size_t length = strlen(line);
        for (char *at = line; (at = strchr(at, ';'));) {
            *at++ = '\0';
        }
        cushim_mask_secrets(line, length, error, 1 + length % 64);
        free(line);
    }
    free(text);
}
"""


def test_junk_harms_no_memory(lab):
    sanitized = lab.but(sanitizer="address")
    folder = sanitized.proxies.lib
    flags = [f"-I{SHIM}", f"-L{folder}", "-lcushim", f"-Wl,-rpath,{folder}"]
    program = sanitized.compile(FEEDER, link=(), flags=flags)
    chance = random.Random(1)
    texts = [
        chance.choice(PIECES[:7]) + ":" + "".join(chance.choices(PIECES, k=chance.randrange(6)))
        for _ in range(20000)
    ]
    fed = b"".join(os.fsencode(text) + b"\0" for text in texts)
    done = subprocess.run([program], input=fed, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr, len(done.stdout)) == (0, b"", len(texts))
    assert min(done.stdout.count(b"0"), done.stdout.count(b"1")) > 2000
