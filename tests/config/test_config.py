import re
import subprocess
import sys

import pytest

import tempdiv
from tempdiv.config.naming import folder_name
from tempdiv.config.precedence import PRESETS, parse_layer
from tempdiv.store.configuring import resolve

TABLE_1 = {
    "task_dim": 8,
    "noise_var": 0.25,
    "num_blocks": 8,
    "num_heads": 2,
    "embed_size": 128,
    "mlp_size": 128,
    "batch_size": 256,
    "num_steps": 2**19,
    "learning_rate": 3e-3,
    "warmup_fraction": 0.1,
    "lr_schedule": "constant",
}


@pytest.mark.parametrize(
    ("preset", "own"),
    [
        ("paper", {"num_examples": 16, "head_type": "point"}),
        ("paper-pmc", {"num_examples": 64, "head_type": "mog", "num_components": 4}),
    ],
)
def test_the_papers_presets_have_table_1s_settings(preset, own):
    assert tempdiv.configure(preset).model_dump().items() >= (TABLE_1 | own).items()


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_builds(preset):
    assert tempdiv.experiment(preset).eval_steps()[-1] == tempdiv.configure(preset).num_steps


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"M": 0}, "--task-diversity (--M) is 0: give a whole number from 1"),
        ({"M": 2**40}, "to 16,777,216, or inf"),
        ({"M": 2.5}, "is 2.5: give a whole number"),
        ({"M": True}, "is True: give a whole number"),
        ({"R": -1}, "--num-resamples (--R) is -1"),
        ({"gamma": -1}, "--mala-step-size (--gamma) is -1: give a number from 0"),
        ({"gamma": "nan"}, "(--gamma) is nan"),
        ({"noise_var": 0}, "--noise-var is 0"),
        ({"embed_size": 33}, "--embed-size is 33, which --num-heads 2 does not divide"),
        ({"nonstat": "mala", "R": 5}, "(--R) 5 does not apply with --nonstat mala"),
        ({"gamma": 0.1, "R": 5}, "(--R) 5 does not apply"),
        ({"gamma": 0.1, "M": "inf"}, "give a finite M"),
        ({"head_type": "point", "num_components": 2}, "--num-components 2 does not apply"),
        ({"head_type": "point", "pmc_period": 10}, "use --head-type mog or gaussian"),
        (
            {"head_type": "banana"},
            "--head-type is banana: give point, gaussian, mog or categorical",
        ),
        ({"pmc_period": 10, "pmc_length": 5}, "--pmc-length is 5: give a length from 6"),
        ({"pmc_window": "5:1:1"}, "give START:END:PERIOD"),
        ({"keep_checkpoints": "some"}, "give linear:COUNT or log:COUNT"),
        ({"prior": "student-t", "nu": 2}, "--nu is 2: give a number above 2"),
        ({"prior": "gennormal", "beta": 0.5}, "--beta is 0.5: give a number from 1"),
        ({"process": "volterra", "alpha": 0}, "--alpha is 0: give a number above 0"),
        ({"nu": 3}, "--nu 3.0 does not apply with --prior gaussian"),
        ({"alpha": 1}, "use --process volterra"),
        ({"weight_decay": 0.1}, "use --optimiser adamw"),
        ({"process": "ou", "pmc_period": 10}, "use --process regression"),
        ({"M": "inf", "sequences_per_task": 1}, "give a finite M"),
        ({"R": 5, "sequences_per_task": 1}, "keep the tasks stationary"),
        ({"shift": "0,far"}, "--shift is 0,far: give up to 100 numbers"),
        ({"preset": "papr"}, "Did you mean paper?"),
    ],
)
def test_the_library_and_the_command_refuse_a_bad_setting_alike(
    command, tmp_path, settings, message
):
    with pytest.raises(tempdiv.InputError, match=re.escape(message)) as caught:
        tempdiv.experiment(**settings)
    words = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    assert command("train", *words) == (2, "", f"Error: {caught.value}\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "changes",
    [
        {"task_diversity": 0},
        {"nonstat": "mala", "num_resamples": 5},
        {"nonstat": "mala", "task_diversity": "inf"},
        {"embed_size": 33},
        {"nonstat": "cycle", "pool_size": 2},
        {"head_type": "point", "num_components": None, "pmc_period": 5},
        {"process": "ou", "train": False},
        {"num_step": 5},
    ],
)
def test_making_a_config_directly_refuses_what_configure_refuses(changes):
    with pytest.raises(tempdiv.InputError) as caught:
        tempdiv.configure(**changes)
    with pytest.raises(tempdiv.InputError, match=re.escape(str(caught.value))):
        tempdiv.Config(**tempdiv.configure().model_dump() | changes)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_config_is_made_again_from_its_settings(preset):
    config = tempdiv.configure(preset)
    assert tempdiv.Config(**config.model_dump()) == config
    assert tempdiv.Config.model_validate_json(config.model_dump_json()) == config
    with pytest.raises(tempdiv.InputError, match="--num-steps is missing"):
        tempdiv.Config(**config.model_dump(exclude={"num_steps"}))


def test_settings_are_read_as_people_write_them():
    config = tempdiv.configure("PAPER", num_steps="1e5", M="Inf", head_type="MoG", K="1_0")
    assert (config.num_steps, config.task_diversity, config.head_type) == (100_000, "inf", "mog")
    assert config.num_examples == 10
    assert tempdiv.configure(M=2**20).num_tasks == 2**20


def test_later_layers_win_and_drop_the_settings_of_parts_that_they_replace():
    file, flags = parse_layer({"gamma": 0.5, "M": 2, "K": 20}), parse_layer({"R": 7, "M": 3})
    config = resolve("paper-1d", file, flags)
    assert (config.nonstat, config.num_resamples, config.mala_step_size) == ("resample", 7, None)
    assert (config.task_diversity, config.num_examples, config.task_dim) == (3, 20, 1)
    point = tempdiv.configure("paper-pmc", head_type="point")
    assert (point.num_components, point.pmc_period, point.pmc_rollouts) == (None, 0, None)


def test_a_new_process_replaces_the_presets_scales_and_keeps_the_users():
    config = resolve(
        "paper-pmc", parse_layer({"noise_var": 2}), parse_layer({"process": "volterra"})
    )
    assert (config.noise_var, config.prior_std, config.pmc_period) == (2, 0.2, 0)
    back = tempdiv.configure("small-volterra", process="ou", prior="student-t", nu="inf")
    assert (back.noise_var, back.prior_std, back.alpha, back.prior) == (0.25, 1, None, "gaussian")


def test_a_folders_name_follows_what_changes_training_and_not_the_periods():
    def name(**settings):
        return folder_name("small", tempdiv.configure(**settings))

    assert name(R=100) == name(R="1e2", eval_period=7) == "small_M8_resample_R100"
    changes = [{}, {"R": 10}, {"gamma": 0.1}, {"learning_rate": 1e-3}, {"precision": "bf16"}]
    assert len({name(**x) for x in changes}) == len(changes)


def test_help_and_bad_input_do_not_start_jax():
    code = (
        "import sys, tempdiv.cli.main as cli\n"
        "for sys.argv[1:] in ['train', '--help'], ['train', '--M=0'], ['sweep', 'malla']:\n"
        "    try: cli.main()\n"
        "    except SystemExit as stop: print('status', stop.code, 'jax' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-Pc", code], capture_output=True, text=True).stdout
    assert output.splitlines()[-3:] == ["status 0 False", "status 2 False", "status 2 False"]


def test_the_list_of_commands_imports_not_even_numpy():
    code = (
        "import atexit, sys, tempdiv.cli.main as cli\n"
        "atexit.register(lambda: print('numpy' in sys.modules))\n"
        "cli.main()"
    )
    output = subprocess.run([sys.executable, "-Pc", code, "--help"], capture_output=True, text=True)
    assert ("sweep" in output.stdout, output.stdout.split()[-1]) == (True, "False")
