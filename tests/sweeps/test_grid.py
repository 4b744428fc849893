import itertools

import pytest

import tempdiv
from tempdiv.config.general import AT_THE_END
from tempdiv.errors import InputError
from tempdiv.studies.catalogue import SCALES, STUDIES, study_files

PAPERS_M = [2**n for n in range(1, 13)]


def read(tmp_path, text):
    (tmp_path / "grid.toml").write_text(text)
    return tempdiv.read_sweep(tmp_path / "grid.toml")


@pytest.mark.parametrize(
    ("study", "name", "values"),
    [
        ("mala", "mala_step_size", [None, 1e-5, 1e-4, 1e-3, 1e-2]),
        ("resample", "num_resamples", [None, 10, 100, 1000]),
    ],
)
def test_the_papers_scale_has_the_papers_grid(study, name, values):
    runs = tempdiv.read_sweep(study, "paper").runs.values()
    cells = {(x.task_diversity, getattr(x, name), x.seed) for x in runs}
    assert cells == set(itertools.product(PAPERS_M, values, range(7)))
    assert {(x.num_steps, x.embed_size, x.head_type) for x in runs} == {(2**19, 128, "point")}


def test_the_medium_scale_has_the_papers_problem_and_head():
    paper = tempdiv.configure("paper")
    kept = ["task_dim", "num_examples", "noise_var", "head_type", "learning_rate"]
    for study in ["mala", "resample"]:
        for config in tempdiv.read_sweep(study, "medium").runs.values():
            assert [getattr(config, x) for x in kept] == [getattr(paper, x) for x in kept]
            assert (config.num_blocks, config.embed_size, config.batch_size) == (4, 64, 64)


def test_a_scale_that_a_study_lacks_is_refused_with_those_that_it_has():
    with pytest.raises(InputError, match=r"--scale is medium: for urn, give small or paper\."):
        tempdiv.read_sweep("urn", "medium")


@pytest.mark.slow
@pytest.mark.parametrize("scale", SCALES)
def test_studies_that_share_a_folder_agree_on_its_run(scale):
    names = [name for name in STUDIES if scale in study_files(name)]
    studies = [tempdiv.read_sweep(name, scale).runs for name in names]
    shared = [
        (a[x], b[x]) for a, b in itertools.combinations(studies, 2) for x in a.keys() & b.keys()
    ]
    assert shared
    # What is measured at the end can be added to a finished run.
    later = set(AT_THE_END)
    assert all(a.model_dump(exclude=later) == b.model_dump(exclude=later) for a, b in shared)


def test_grids_are_united_and_equal_configurations_run_once(tmp_path):
    text = """
        seeds = 2
        [[grid]]
        gamma = [0, 0.01]
        [[grid]]
        R = [1, 10]
        [[grid]]
        R = 10
        seeds = 3
    """
    assert sorted(read(tmp_path, text).runs) == [
        f"small_M8_{cell}/seed-{seed}"
        for cell, count in [("mala_gamma0.01", 2), ("resample_R10", 3), ("stationary", 2)]
        for seed in range(count)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grid]\ngama = [1]", "gama is not a setting. Did you mean gamma"),
        ("[grid]\nM = []", "M is empty"),
        ("[grid]\nM = [2, 0]", "M is 0"),
        ("[grid]\nR = [2]\ngamma = [0.1]", "does not apply"),
        ("# Nothing yet", "is empty"),
        ("seeds = 0", "--seeds is 0"),
        ("[grid]\neval_period = [10, 20]", "the same run but for eval_period, 10 and 20"),
        ("pmc_period = 25\n[grid]\npmc_rollouts = [32, 64]", "the same run but for pmc_rollouts"),
        ("pmc_period = 25\n[[grid]]\n[[grid]]\npmc_period = 5", "the same run but for pmc_period"),
        ("grid = 3", "grid is not a table"),
        ("[grid]\n" + "".join(f"{x} = {list(range(1, 99))}\n" for x in "MDK"), "over 100,000"),
    ],
)
def test_a_bad_grid_is_refused_whole(tmp_path, text, message):
    with pytest.raises(tempdiv.InputError, match=rf"grid\.toml.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["malla"], "Did you mean mala?"),
        (["mala", "--scale=huge"], "give small, medium or paper"),
        (["mala", "--gpus=1"], "add --slurm"),
        (["mala", "--pack=0"], "--pack is 0"),
        (["mala", "--slurm-option=qos=long"], "add --slurm"),
        (["mala", "--slurm", "--slurm-option==long"], "give KEY=VALUE"),
        (["mala", "--slurm", "--slurm-option=time=5"], "is set by --time"),
        (["mala", "--slurm", "--gpus=a100"], "TYPE:COUNT"),
        (["mala", "--slurm", "--gpus=1", "--device=cpu"], "does not apply with --device cpu"),
        (["mala", "--workers=0"], "--workers is 0"),
    ],
)
def test_bad_flags_start_nothing(command, tmp_path, words, message):
    status, _, errors = command("sweep", *words)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in errors


def test_cells_that_share_a_folder_are_merged_with_all_that_each_measures(tmp_path):
    cells = ["shift = [2]", "shift = [0, 1]\nmemory_size = 64", "pmc_period = 100\npmc_length = 8"]
    (found,) = read(tmp_path, "".join(f"[[grid]]\n{x}\n" for x in cells)).runs.values()
    assert found == tempdiv.configure(shift="0,1,2", memory_size=64, pmc_period=100, pmc_length=8)
