"""No output shows a secret of a command line, even from the recording of an earlier release."""

import base64
import gzip
import re

import pytest

import cushim
from cushim.analysis.report import build_report
from cushim.cli import main
from support.simulated import Machine

# Joined here, so that no scanner takes this file for a leak.
RANDOM = "aB3" * 12
SHAPES = [prefix + RANDOM for prefix in ("hf_", "sk-proj-", "ghp_", "glpat-", "xoxb-", "eyJ")]


def recorded(folder, command):
    Machine(command=command).repeat(Machine.layers).finish().save(folder)
    return folder


def shown(folder, command):
    return build_report([recorded(folder, command)])["processes"][0]["command"]


@pytest.mark.parametrize(
    "form",
    [
        *("--hf-token={}", "--api-key {}", "--api_key={} --lr 3", "--password {} x", "-token {}"),
        *("KEY={}", "HF_TOKEN={} python", "AWS_SECRET_ACCESS_KEY={}", "PGPASSWORD={}"),
        *("a.b.password={}", "+wandb.apiKey={}", "model.text.key={}", "--env=MY_TOKEN_2={}"),
        *("postgres://me:{}@db:5432/x", "--url=redis://:{}@host", "https://h/x?a=1&token={}"),
        *('--config {{"api_key": "{}", "n": 1}}', "-H Authorization: Bearer {} url"),
        *("sh -c TOKEN='{}' python", "--api-keys {}"),
    ],
)
def test_the_value_of_a_secrets_name_is_masked(tmp_path, form):
    assert shown(tmp_path, f"run {form.format('s3cr@t')}") == f"run {form.format('***')}"


@pytest.mark.parametrize("key", [*SHAPES, "AKIA" + "A1" * 8], ids=lambda key: key[:4])
def test_a_well_known_shape_is_masked_wherever_it_stands(tmp_path, key):
    assert (
        shown(tmp_path, f"run {key} -x=a,{key} https://{key}@h") == "run *** -x=a,*** https://***@h"
    )


@pytest.mark.parametrize(
    "command",
    [
        "--max-new-tokens 128 --tokenizer gpt2 --max_tokens=5 --tokens-per-step 4 --num-pass 2",
        "--eos-token </s> --pad_token=[PAD] --text-key body --monkey 3 --keyframes 4 --bypass 1",
        "--password-file /run/pw --use-auth-token --lr 3 use_auth_token=True PWD=/home --token",
        "http://host:8080/a@b git@host:a/b ssh://git@host/a tcp://[::1]:29500 s3://bucket/key",
        "hf_model_name_or_path=hf_Llama3_8B_Instruct sk-learn-baseline-run-two token key.py",
    ],
)
def test_what_is_no_secret_is_left_alone(tmp_path, command):
    assert shown(tmp_path, command) == command


@pytest.mark.parametrize(
    "words",
    [
        *(f"report --format {name}" for name in ("table", "json", "csv", "html")),
        *(f"export --format {name}" for name in ("perfetto", "chrome")),
    ],
)
def test_no_output_has_the_secret(tmp_path, words):
    folder = recorded(tmp_path / "in", "train.py --hf-token=hunter2")
    assert main([*words.split(), str(folder), "-o", str(tmp_path / "out")]) == 0
    written = (tmp_path / "out").read_bytes()
    for packed in re.findall(rb"H4sI[\w+/=]+", written):
        written += gzip.decompress(base64.b64decode(packed))
    assert b"hunter2" not in written


def test_loaded_tables_have_no_secret(tmp_path):
    tables = cushim.load(recorded(tmp_path, "train.py --hf-token=hunter2"))
    assert tables["processes"]["command"].to_pylist() == ["train.py --hf-token=***"]
