"""A plugin's instruments and test conditions, and what follows from their classes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import tiny

import tempdiv
from tempdiv.config import setting
from tempdiv.instruments import Condition, Instrument


def test_an_instrument_measures_a_checkpoint_and_a_function(command, my_parts, finished):
    status, output, _ = command("order", "--plugin", my_parts, finished, "--sequences=9", "--json")
    in_python = tempdiv.measure(finished, "order", sequences=9)["order_sensitivity"]
    assert (status, json.loads(output)["order_sensitivity"]) == (0, pytest.approx(in_python))

    def previous_label(xs, ys):
        return np.pad(ys[:, :-1], [(0, 0), (1, 0)])

    subject = tempdiv.wrap(previous_label, tiny())
    labels = subject.new_sequences(9).ys
    found = tempdiv.measure(subject, "order", sequences=9)["order_sensitivity"]
    assert found == pytest.approx(np.mean((labels[:, 0] - labels[:, -2]) ** 2))


def test_a_test_condition_is_a_flag_and_a_keyword(command, my_parts, finished):
    status, output, _ = command("eval", "--plugin", my_parts, finished, "--flipped=0,1")
    assert (status, "flipped 0 " in output, "flipped 1 " in output) == (0, True, True)
    assert "from 0 to 1" in command("eval", "--plugin", my_parts, finished, "--flipped=2")[2]

    # With every label flipped, ridge learns the task's negative.
    reports = tempdiv.evaluate(finished, flipped=[0, 1])["prompts"]
    kept, flipped = (x["references"]["ridge"]["mse_last"] for x in reports)
    assert flipped > 10 * kept


def test_the_loop_over_kept_checkpoints_and_its_files_follow(command, finished):
    class Bias(Instrument):
        """The first bias of the readout."""

        name = "bias"
        needs = ("weights",)
        times: float = setting("A factor.", 1.0, between=(0, 9))

        def measure(self, subject, on_progress):
            return {"bias": self.times * subject.model.readout.bias[0]}

    Path("checkpoints").mkdir()
    shutil.copy(finished / "ckpt.eqx", "checkpoints/step-00001200.eqx")
    assert command("bias", "checkpoints", "--times=2")[0] == 0
    expected = 2 * float(tempdiv.load(finished).model.readout.bias[0])
    rows = pd.read_csv("checkpoints/bias.csv").to_dict("records")
    assert rows == [{"step": 1200, "bias": pytest.approx(expected, rel=1e-5)}]
    assert Path("checkpoints/bias.png").exists()
    assert "The first bias of the readout." in command("--help")[1]
    assert "--times is 10: give a number from 0 to 9" in command("bias", finished, "--times=10")[2]


def test_attention_has_the_reach_of_its_saved_patterns(command, finished):
    status, output, _ = command("attention", finished, "--sequences=4", "--out=a.png", "--json")
    pattern = np.load("a.npz")["patterns"][0, 1]
    reach = np.mean([sum(pattern[i, j] * (i - j) for j in range(12)) for i in range(12)])
    assert (status, json.loads(output)["reach_b0_h1"]) == (0, pytest.approx(reach, rel=1e-4))


@pytest.mark.parametrize(
    ("base", "attributes", "message"),
    [
        (Instrument, {"name": "plot", "measure": lambda *_: {}}, "plot exists already"),
        (Instrument, {"name": "empty"}, "has no `measure`"),
        (Instrument, {"__annotations__": {"out": str}}, "out cannot name a setting"),
        (Condition, {"name": "seed"}, "seed exists already"),
    ],
)
def test_a_tool_that_cannot_work_is_refused(base, attributes, message):
    with pytest.raises(tempdiv.InputError, match=message):
        type("Mine", (base,), attributes | {"__module__": __name__})


def test_what_is_no_subject_or_no_setting_is_named(finished):
    with pytest.raises(tempdiv.InputError, match=r"what `tempdiv\.wrap` makes"):
        tempdiv.evaluate(lambda xs, ys: ys)
    with pytest.raises(tempdiv.InputError, match="Did you mean switch_at"):
        tempdiv.evaluate(finished, switch=3)
