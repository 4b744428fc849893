"""A plugin's instruments and test conditions, and what follows from their classes."""

import json
import shutil
from pathlib import Path

import jax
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
        (Instrument, {"name": "empty"}, "has no `measure`"),
        (Instrument, {"__annotations__": {"out": str}}, "out cannot name a setting"),
        (Condition, {"name": "seed"}, "seed exists already"),
    ],
)
def test_a_tool_that_cannot_work_is_refused(base, attributes, message):
    with pytest.raises(tempdiv.InputError, match=message):
        type("Mine", (base,), attributes | {"__module__": __name__})


def test_a_plugins_instrument_keeps_a_name_that_tempdiv_has_given_to_a_command(command):
    type("Mine", (Instrument,), {"name": "threshold", "measure": lambda *_: {}, "__doc__": "Mine."})
    assert "Mine." in command("threshold", "--help")[1]


def test_what_is_no_subject_or_no_setting_is_named(finished):
    with pytest.raises(tempdiv.InputError, match=r"what `tempdiv\.wrap` makes"):
        tempdiv.evaluate(lambda xs, ys: ys)
    with pytest.raises(tempdiv.InputError, match="Did you mean switch_at"):
        tempdiv.evaluate(finished, switch=3)


def test_every_file_and_result_of_an_instrument_is_kept_beside_tempdivs_own(command, finished):
    class Two(Instrument):
        """Two tables, and results with names that tempdiv uses."""

        name = "two"

        def measure(self, subject, on_progress):
            return {"step": 7, "heads": 2}

        def files(self, subject, result):
            return {"heads": pd.DataFrame({"head": [1]}), "by/block": pd.DataFrame({"block": [2]})}

    report = json.loads(command("two", finished, "--out=o", "--json")[1])
    assert (report["step"], report["metric_step"], report["metric_heads"]) == (1200, 7, 2)
    assert [Path(report[x]).read_text() for x in ("heads", "by/block")] == [
        "head\n1\n",
        "block\n2\n",
    ]


def test_a_figures_table_replaces_only_what_tempdiv_wrote(command, finished):
    Path("results.csv").write_text("mine")
    status, _, errors = command("eval", finished, "--figure=results.png")
    assert (status, "would replace results.csv" in errors) == (2, True)
    assert Path("results.csv").read_text() == "mine" and not Path("results.png").exists()
    Path("errors.png").write_text("named by the user")
    for seed in (0, 1):
        assert command("eval", finished, "--figure=errors.png", f"--seed={seed}")[0] == 0


@pytest.mark.slow
def test_a_restart_removes_all_that_was_made_from_the_run_and_nothing_else(command, finished):
    run = shutil.copytree(finished, Path("run"))
    (run / "notes.csv").write_text("mine")
    command("export", run, "--out=run/weights/best.safetensors")
    command("attention", run, "--sequences=2", "--out=run/mine.png")
    command("plot", run, "--x=step", "--y=ood_loss", "--latex")
    made = [x for x in run.rglob("*") if x.suffix in (".safetensors", ".png", ".pdf", ".tex")]
    assert len(made) == 5
    tempdiv.run(tiny(num_steps=25), run, force_restart=True)
    assert not any(x.exists() for x in [*made, run / "mine.npz"]) and (run / "notes.csv").exists()


def test_an_instrument_multiplies_in_full_float32_and_its_subject_as_it_would_alone():
    def product():
        return str(jax.make_jaxpr(lambda x: x @ x)(np.eye(2)))

    class Product(Instrument):
        name = "product"

        def measure(self, subject, on_progress):
            subject.predict(subject.new_sequences(2))
            return product()

    def zero(xs, ys):
        assert "HIGHEST" not in product()
        return 0 * ys

    assert "HIGHEST" in tempdiv.measure(tempdiv.wrap(zero, tiny()), "product")
