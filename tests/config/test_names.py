"""A plugin's name wins over one that tempdiv shipped later, and no run opens with the other."""

import ast
import graphlib
import json
from pathlib import Path

import pytest
from helpers import TINY, flags

import tempdiv
from tempdiv.config import MetricSpec, PriorSpec, names, registry, setting
from tempdiv.config.configuration import for_file
from tempdiv.config.general import General

RELEASE = Path(__file__).parents[1] / "fixtures/release-d7132bd"


@pytest.fixture
def shipped(monkeypatch):
    """A later release, which ships the prior `sparse` with the setting `density`."""
    monkeypatch.setattr(registry, "SHIPPED", dict(registry.SHIPPED))

    class Shipped(PriorSpec):
        __module__ = "tempdiv.later"
        name = "sparse"
        density: float = setting("Of tempdiv's.", 0.5, between=(0, 1))

        def build(self, config, process): ...

    return Shipped


def plugin(part):
    class Mine(PriorSpec):
        name = part
        density: int = setting("Of a plugin's.", 7, between=(2, 9))

        def build(self, config, process): ...

    return Mine


def saved(config):
    return json.loads(json.dumps(for_file(config)))


def prior_of(fields):
    return tempdiv.Config.stored(fields).spec(PriorSpec)


def test_a_plugins_part_wins_and_each_stored_run_keeps_its_own(shipped):
    of_tempdiv = saved(tempdiv.configure(prior="sparse", density=0.25))
    without_plugin, mine = registry.declared(), plugin("sparse")
    of_plugin = saved(tempdiv.configure(prior="sparse", density=3))

    assert prior_of(of_plugin) == mine(density=3)
    assert prior_of(of_tempdiv) == shipped(density=0.25)
    registry.replace(without_plugin)
    with pytest.raises(tempdiv.InputError, match="No plugin that is loaded has --prior sparse"):
        prior_of(of_plugin)
    assert saved(tempdiv.Config.stored(of_plugin)) == of_plugin


def test_a_run_from_before_the_name_was_shipped_is_the_plugins(request):
    without_plugin = registry.declared()
    plugin("sparse")
    before = saved(tempdiv.configure(prior="sparse"))
    registry.replace(without_plugin)

    request.getfixturevalue("shipped")
    with pytest.raises(tempdiv.InputError, match="No plugin that is loaded"):
        prior_of(before)
    mine = plugin("sparse")
    assert prior_of(before) == mine(density=7)


def test_a_plugins_setting_wins_and_the_shipped_part_keeps_its_default(shipped):
    earlier = tempdiv.configure(prior="sparse", density=0.25)
    mine = plugin("mine")
    assert tempdiv.configure(prior="mine", density=4).spec(PriorSpec) == mine(density=4)
    assert tempdiv.configure(prior="sparse").spec(PriorSpec) == shipped(density=0.5)
    assert earlier.spec(PriorSpec) == shipped(density=0.25)
    with pytest.raises(tempdiv.InputError, match="use --prior mine"):
        tempdiv.configure(prior="sparse", density=4)


def test_a_commands_later_flag_gives_way_to_a_plugins_setting(command):
    class Board(MetricSpec):
        name = "board"
        tensorboard: int = setting("Not where to log.", 1, between=(0, 9))

        def build(self, config, process):
            return lambda model, tasks: self.tensorboard

    words = *flags(TINY, num_steps=2), "--metrics=board", "--tensorboard=4", "--json"
    output = command("train", *words, "--tempdiv-tensorboard=log")[1]
    assert (json.loads(output)["board"], Path("log").is_dir()) == (4, True)


def test_the_first_names_are_exactly_those_of_the_last_release_that_refused_them():
    released = json.loads((RELEASE / "flags.json").read_text())
    words = {flag.removeprefix("--").replace("-", "_") for flag in released["train"]}
    assert words >= names.FIRST_SETTINGS
    assert set(released) == names.FIRST_PARTS["instrument"]


def test_every_later_setting_can_give_way():
    """Code reads a general setting directly, so a new one must belong to a part."""
    assert General.model_fields.keys() <= names.FIRST_SETTINGS
    assert registry.aliases().keys() <= names.FIRST_SETTINGS


def test_the_files_of_config_import_each_other_in_no_circle_even_for_types():
    folder, imports = Path(tempdiv.config.__file__).parent, {}
    for path in set(folder.glob("*.py")) - {folder / "__init__.py"}:
        nodes = [x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.ImportFrom)]
        paths = [f"{x.module}.{name.name}".split(".") for x in nodes for name in x.names]
        imports[path.stem] = {x[2] for x in paths if x[:2] == ["tempdiv", "config"]}
    assert "registry" in imports["specs"]
    graphlib.TopologicalSorter(imports).prepare()
