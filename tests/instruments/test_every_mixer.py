"""The instruments, packs and precisions, with each mixer."""

import json

import pytest
from helpers import TINY, assert_close, flags
from safetensors.numpy import load_file

import tempdiv
from tempdiv.config.naming import folder_name
from tempdiv.runs.packs import run_pack

BRIEF = {"num_steps": 4, "pmc_period": None, "pmc_rollouts": None}
ON_CHAINS = BRIEF | {"process": "markov", "D": None, "num_components": None, "positions": "none"}


def test_softmax_leaves_folder_names_as_they_were_and_another_mixer_is_named():
    names = [folder_name("small", tempdiv.configure(mixer=x)) for x in ("softmax", "gated")]
    assert names == ["small_M8_stationary", "small_M8_stationary_gated"]


@pytest.mark.slow
@pytest.mark.parametrize("mixer", ["linear", "gated", "lstm"])
def test_every_instrument_works(mixer, command):
    words = flags(TINY | ON_CHAINS, mixer=mixer, keep_checkpoints="at:0,2,4", precision="bf16")
    status, output, _ = command("train", *words, "--out=run", "--json")
    assert (status, "induction_b0_h0" in json.loads(output)) == (0, mixer != "lstm")

    report = json.loads(command("eval", "run", "--length=9", "--json")[1])
    assert len(report["prompts"][0]["by_position"]["mse"]) == 9
    assert command("pmc", "run", "--rollouts=8")[0] == 0
    assert command("llc", "run", "--chains=2", "--draws=2", "--burn-in=0")[0] == 0
    assert command("trajectory", "run", "--sequences=4")[0] == 0
    assert "blocks.0.attention.out.weight" in load_file(tempdiv.export("run", "a.safetensors"))

    status, _, errors = command("attention", "run")
    assert (status, "this model has none" in errors) == (
        (2, True) if mixer == "lstm" else (0, False)
    )
    assert ("attention.png" in command("plot", "run")[1]) == (mixer != "lstm")
    assert "--mixer is softmax" in command("train", "--init-from=run", "--mixer=softmax")[2]


@pytest.mark.slow
@pytest.mark.parametrize("mixer", ["linear", "gated", "lstm"])
def test_a_pack_trains_as_its_runs_do_alone(mixer, tmp_path):
    configs = {
        tmp_path / str(rate): tempdiv.configure(**TINY | BRIEF, mixer=mixer, learning_rate=rate)
        for rate in (1e-3, 1e-2)
    }
    assert run_pack(configs, lambda _: None, lambda *_: None) == {}
    path, config = configs.popitem()
    tempdiv.run(config, tmp_path / "alone")
    assert_close(tempdiv.load(path).model, tempdiv.load(tmp_path / "alone").model, 1e-3)
