"""A name means what a run's chosen parts say, and no stored run opens with another meaning."""

import ast
import graphlib
import json
from pathlib import Path

import equinox as eqx
import pytest
from helpers import TINY, flags

import tempdiv
from tempdiv import InputError, configure
from tempdiv.config import MetricSpec, OptimiserSpec, PriorSpec, ScheduleSpec, registry, setting
from tempdiv.config.configuration import for_file
from tempdiv.config.fields import Setting
from tempdiv.config.general import General
from tempdiv.config.naming import folder_name
from tempdiv.config.neutral import simpler

FIRST = Path(__file__).parents[1] / "fixtures/release-d7132bd/urn/finished/config.json"
SHIPPED_SINCE = sorted(registry.settings().keys() - json.loads(FIRST.read_text()).keys())


def build(self, config, *given):
    if self.kind == "metric":
        return lambda model, tasks: 0
    if self.kind == "schedule":
        return tempdiv.schedules.Stationary(*given, config.num_tasks)
    return tempdiv.priors.Gaussian(config.task_dim)


def part(kind, name, module="a_plugin", **fields):
    """A spec, whose settings have the types of their defaults."""
    body = {"__module__": module, "name": name, "build": build, **fields}
    body["__annotations__"] = {key: type(field.default) for key, field in fields.items()}
    return type(name.title(), (kind,), body)


def plugin(name, kind=PriorSpec, word="density", **traits):
    return part(kind, name, **{word: setting("Of a plugin's.", 7, between=(2, 9), **traits)})


@pytest.fixture
def shipped():
    """A later release, which ships the prior `sparse` with the setting `density`."""
    density = setting("Of tempdiv's.", 0.5, between=(0, 1))
    yield part(PriorSpec, "sparse", "tempdiv.later", density=density)
    del registry.SHIPPED["prior", "sparse"]


def saved(config):
    return json.loads(json.dumps(for_file(config)))


def prior_of(fields):
    return tempdiv.Config.stored(fields).spec(PriorSpec)


def test_a_plugins_part_wins_and_no_stored_run_opens_with_the_other(shipped):
    of_tempdiv = saved(configure(prior="sparse", density=0.25))
    without_plugin, mine = registry.declared(), plugin("sparse")
    of_plugin = saved(configure(prior="sparse", density=3))

    assert prior_of(of_plugin) == mine(density=3)
    with pytest.raises(InputError, match="open the run without the plugin"):
        prior_of(of_tempdiv)
    registry.replace(without_plugin)
    assert prior_of(of_tempdiv) == shipped(density=0.25)
    with pytest.raises(InputError, match="No plugin that is loaded has --prior sparse"):
        prior_of(of_plugin)
    assert saved(tempdiv.Config.stored(of_plugin)) == of_plugin
    assert "prior" in tempdiv.Config.stored(of_plugin).differences(configure(prior="sparse"))


def test_a_run_from_before_the_name_was_shipped_is_the_plugins(request):
    without_plugin = registry.declared()
    plugin("sparse")
    before = saved(configure(prior="sparse"))
    registry.replace(without_plugin)

    request.getfixturevalue("shipped")
    with pytest.raises(InputError, match="No plugin that is loaded"):
        prior_of(before)
    mine = plugin("sparse")
    assert prior_of(before) == mine(density=7)


@pytest.mark.slow
def test_parts_that_are_not_chosen_together_each_keep_a_name(shipped, command):
    mine, other = plugin("mine"), plugin("other", OptimiserSpec)
    assert configure(prior="mine", density="4").spec(PriorSpec) == mine(density=4)
    assert configure(optimiser="other").spec(OptimiserSpec) == other(density=7)
    assert configure(prior="sparse", density=0.25).spec(PriorSpec) == shipped(density=0.25)
    assert "density = 4\n" in command("train", "--prior=mine", "--density=4", "--dry-run")[1]
    for settings, message in [
        ({"prior": "sparse", "density": 4}, "--density is 4: give a number from 0 to 1"),
        ({"density": 4}, "does not apply"),
        ({"prior": "mine", "optimiser": "other"}, "each have a setting density"),
    ]:
        with pytest.raises(InputError, match=message):
            configure(**settings)


def test_a_value_is_read_by_the_part_that_a_later_layer_chooses(shipped, tmp_path):
    plugin("mine", word="pool_size")
    (tmp_path / "grid.toml").write_text("pool_size = 3\n[grid]\nprior = ['mine']")
    (config,) = tempdiv.read_sweep(tmp_path / "grid.toml").runs.values()
    assert (config.nonstat, config.spec(PriorSpec).pool_size) == ("none", 3)


@pytest.mark.parametrize("word", ["beta1", "mixer", "noise_var"])
def test_a_plugins_schedule_is_chosen_by_its_setting_though_tempdiv_has_that_name(word):
    mine = plugin("walk", ScheduleSpec, word)
    assert configure().nonstat == "none"
    assert configure(**{word: 3}).spec(ScheduleSpec) == mine(**{word: 3})
    phases = [{"num_steps": 5}, {"num_steps": 5, word: 3}]
    assert [stage.nonstat for stage in configure(phase=phases).stages()] == ["none", "walk"]


def test_a_run_of_a_plugins_sgd_keeps_its_own_momentum():
    mine = plugin("sgd", OptimiserSpec, "momentum")
    config = tempdiv.Config.stored(saved(configure(optimiser="sgd")))
    assert config.spec(OptimiserSpec) == mine(momentum=7)
    assert folder_name("small", config) == "small_M8_stationary_optimiser-sgd_momentum-7"


def test_a_presets_value_never_goes_to_a_plugins_setting():
    plugin("mine", word="prior_std")
    for preset in ["small", "small-volterra"]:
        assert configure(preset, prior="mine").prior_std == 7
    plugin("width", MetricSpec, "embed_size")
    with pytest.raises(InputError, match="each have a setting embed_size"):
        configure(metrics="width")


@pytest.mark.slow
def test_a_plugins_setting_may_have_the_name_of_an_alias(command):
    plugin("walk", ScheduleSpec, "gamma")
    assert configure(nonstat="mala", gamma=0.5).mala_step_size == 0.5
    assert configure(nonstat="walk", gamma=3).spec(ScheduleSpec).gamma == 3
    for words, line in [("walk", "gamma = 3\n"), ("mala", "mala_step_size = 3.0\n")]:
        assert line in command("train", "--nonstat", words, "--gamma=3", "--dry-run")[1]


@pytest.mark.parametrize("name", SHIPPED_SINCE)
def test_every_setting_shipped_since_plugins_began_gives_way_to_a_plugins(name):
    """A general one needs a `neutral` value for that, and must be read with `Config.general`."""
    ours = registry.settings()[name]
    users = [x.name for x in registry.PARTS.get(ours.chooser, {}).values() if name in x.uses()]
    chosen = {ours.chooser: users[0]} if users else {}
    usual = tempdiv.experiment(**chosen)

    mine = plugin("mine", MetricSpec, name)
    config = tempdiv.Config.stored(saved(configure(**chosen, metrics="mine", **{name: 3})))
    assert config.spec(MetricSpec) == mine(**{name: 3})
    assert folder_name("small", config).endswith(f"_{name.replace('_', '-')}-3")
    found = tempdiv.experiment(**chosen, metrics="mine", **{name: 3})
    assert eqx.tree_equal(eqx.tree_at(lambda x: x.measuring, found, usual.measuring), usual)


def test_a_general_setting_keeps_its_default_in_a_run_whose_plugin_had_its_name(request):
    without_plugin, mine = registry.declared(), plugin("mine", word="tilt")
    config = configure(prior="mine", tilt=3)
    before, folder = saved(config), folder_name("small", config)
    tilt = Setting("tilt", setting("Of tempdiv's.", 0.0, between=(0, 1), neutral=0), General)
    registry._GENERAL.append(tilt)
    request.addfinalizer(registry._GENERAL.pop)
    registry.replace(without_plugin)

    assert tempdiv.Config.stored(before).tilt == 3
    mine = plugin("mine", word="tilt")
    config = tempdiv.Config.stored(before)
    assert (config.spec(PriorSpec), config.general("tilt")) == (mine(tilt=3), 0)
    assert (config, folder_name("small", config)) == (configure(prior="mine", tilt=3), folder)
    assert configure(tilt=0.5).general("tilt") == 0.5


def test_a_missing_plugins_setting_is_not_taken_for_a_neutral_value():
    assert simpler({"nonstat": "absent", "num_resamples": 1}) == {}
    assert simpler({"nonstat": "resample", "num_resamples": 1})["nonstat"] == "none"


def test_a_setting_with_the_name_of_a_commands_flag_gets_a_prefix(command):
    plugin("board", MetricSpec, "tensorboard")
    words = *flags(TINY), "--metrics=board", "--plugin-tensorboard=4", "--dry-run"
    assert "tensorboard = 4\n" in command("train", *words)[1]


def test_the_files_of_config_import_each_other_in_no_circle_even_for_types():
    folder, imports = Path(tempdiv.config.__file__).parent, {}
    for path in set(folder.glob("*.py")) - {folder / "__init__.py"}:
        nodes = [x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.ImportFrom)]
        paths = [f"{x.module}.{name.name}".split(".") for x in nodes for name in x.names]
        imports[path.stem] = {x[2] for x in paths if x[:2] == ["tempdiv", "config"]}
    assert "registry" in imports["specs"]
    graphlib.TopologicalSorter(imports).prepare()
