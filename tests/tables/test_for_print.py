"""Heat maps, exact widths, labels and LaTeX, on made-up runs whose numbers are known."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pypdf
import pytest
from matplotlib.text import Text
from synthetic import write_rows, write_run

import tempdiv
from tempdiv.plots import style
from tempdiv.store.folder import Status
from tempdiv.tables.latex import with_error
from tempdiv.tables.typesetting import escaped, typeset

SIZES = [2, 8, 32, 128]
TEXT = r"50% of $x_1$ & #2 {\a} ~^ <γ|ν> x̂"
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs a TeX with booktabs")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The stationary share ends at ½ at M = 16. Under drift M = 128 is missing, and 2 failed."""
    root = tmp_path_factory.mktemp("sweep")
    for size, sets, seed in itertools.product(SIZES, [None, 100], range(2)):
        share = 0.1 * np.log2(size) + 0.1 + 0.2 * bool(sets) + 0.02 * seed - 0.01
        if (size, sets) != (128, 100):
            folder = write_run(root, share, M=size, R=sets, seed=seed)
        if (size, sets) == (2, 100):
            folder.write_status(Status("diverged", 6000))
    return root


def texts(figure):
    figure.draw_without_rendering()
    return {x.get_text(): x for x in figure.findobj(Text) if x.get_text() and x.get_visible()}


def test_a_phase_diagram_has_each_cells_mean_its_gaps_and_the_threshold(sweep):
    stationary, drifting, _ = tempdiv.figure(sweep, heat="share", col="drift").axes
    final = np.array([0.2, 0.4, 0.6, 0.8])
    np.testing.assert_allclose(stationary.collections[0].get_array(), [final / 2, final])
    cells = drifting.collections[0].get_array()
    assert cells.mask.tolist() == [[True, False, False, True]] * 2
    np.testing.assert_allclose(cells[1, 1:3], [0.6, 0.8])

    assert (stationary.get_xscale(), stationary.get_yscale()) == ("log", "linear")
    (contour,) = stationary.lines
    assert contour.get_xdata()[contour.get_ydata() == 12_000] == pytest.approx([16])


@pytest.mark.slow
@pytest.mark.parametrize("width", [5.5, 6.75])
@pytest.mark.parametrize("axes", [{"heat": "share"}, {"x": "M", "y": "share"}])
def test_long_numbers_along_an_axis_stand_clear_of_each_other(tmp_path, axes, width):
    for power, sets in itertools.product(range(3, 11), [None, 10, 100]):
        write_run(tmp_path, power / 12, M=2**power, R=sets)
    figure = tempdiv.figure(tmp_path, col="drift", width=width, **axes)
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    gaps = [right.x0 - left.x1 for left, right in itertools.pairwise(boxes)]
    assert len(boxes) >= 3 and min(gaps) / figure.dpi * 72 > 3.5


def test_a_problem_is_named_in_words_unless_a_user_names_it(tmp_path):
    for process in ("markov", "urn"):
        write_run(tmp_path / process, 0.5, preset=f"small-{process}")

    def titles(**request):
        return [ax.get_title() for ax in tempdiv.figure(tmp_path, y="ood_loss", **request).axes]

    assert titles(col="process") == ["Markov chains", "urns"]
    assert titles(col="process", label="urn=dice") == ["Markov chains", "dice"]


def test_a_run_that_never_reached_an_evaluation_keeps_its_empty_column(tmp_path):
    folders = [write_run(tmp_path, 0.5, M=size) for size in SIZES]
    folders[1].metrics.unlink()
    folders[1].write_status(Status("diverged", 3))
    cells = tempdiv.figure(tmp_path, heat="share").axes[0].collections[0].get_array()
    assert cells.mask.tolist() == [[False, True, False, False]] * 2


def test_a_single_evaluation_is_one_tick_and_a_single_seed_claims_no_error(sweep, tmp_path):
    for size in SIZES:
        metrics = write_run(tmp_path, 0.5, M=size).metrics
        metrics.write_text(metrics.read_text().splitlines(keepends=True)[-1])
    assert tempdiv.figure(tmp_path, heat="share").axes[0].get_yticks().tolist() == [12_000]
    claim = "mean ± standard error over seeds"
    assert claim not in texts(tempdiv.figure(tmp_path, x="M", y="share"))
    assert claim in texts(tempdiv.figure(sweep, x="M", y="share"))


def test_plot_lists_each_file_of_its_figure(sweep, command):
    listed = command("plot", sweep, "--x=M", "--y=share", "--out=out")[1].split("\n\n")[0].split()
    assert sorted(listed) == sorted(map(str, Path("out").glob("share_by_M.*")))


def test_a_heat_map_of_two_settings_needs_no_steps(sweep, command):
    assert command("plot", sweep, "--heat=ood_loss", "--x=M", "--y=R", "--out=.")[0] == 0
    table = pd.read_csv("ood_loss_over_M_R.csv").set_index(["num_resamples", "task_diversity"])
    assert table.loc[(1, 8), ["ood_loss", "seeds"]].tolist() == pytest.approx([1.6, 2])
    assert table.loc[(100, 2), "seeds"] == 0


@pytest.mark.slow
def test_a_sweeps_own_figures_have_the_phase_diagrams(sweep, tmp_path):
    written = {x.name for x in tempdiv.plot(sweep, tmp_path)}
    assert written >= {f"runs_resample_{x}-diagram.pdf" for x in ("share", "skill")}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"heat": "shar"}, "--heat is shar, no setting or metric.*Did you mean share"),
        ({"heat": "share"}, "would hold runs that differ in drift. Add --col drift"),
        ({"heat": "share", "hue": "R"}, "--hue does not apply"),
        ({"heat": "share", "x": "ood_loss"}, "--x is ood_loss, which forms no grid"),
        ({"heat": "reading", "col": "R"}, "no measured number"),
        ({"heat": "share", "x": "M", "y": "M"}, "must differ"),
        ({"x": "M", "width": 0.9}, "--width 0.9 cannot hold this figure"),
        ({"x": "M", "width": 3.25, "label": {"stationary": "long " * 30}}, "would pass the edge"),
        ({"width": "wide"}, "--width is wide: give a number"),
        ({"x": "M", "label": ["stationry=x"]}, "names stationry, which is not on.*mean stationary"),
        ({"x": "M", "label": ["M"]}, "give NAME=TEXT"),
    ],
    ids=str,
)
def test_what_cannot_be_drawn_is_refused(sweep, asked, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.figure(sweep, **asked)


@pytest.mark.parametrize("axes", [["--x=M"], ["--heat=skill", "--col=drift"]])
def test_a_pdf_has_exactly_its_width_and_only_truetype_fonts(sweep, command, axes):
    with matplotlib.rc_context({"savefig.bbox": "tight"}):
        assert command("plot", sweep, *axes, "--width=3.25", "--out=.")[0] == 0
    (page,) = pypdf.PdfReader(next(Path().glob("*.pdf"))).pages
    assert page.mediabox.width == pytest.approx(3.25 * 72)
    fonts = page["/Resources"]["/Font"].values()
    kinds = {x.get_object()["/DescendantFonts"][0].get_object()["/Subtype"] for x in fonts}
    assert kinds == {"/CIDFontType2"}
    assert "task diversity M" in page.extract_text()


def test_labels_replace_words_and_all_text_stays_legible_in_one_column(sweep):
    renamed = ["M=tasks (K=16)", "R=100=fast", "score=$a$", "stationary=fixed"]
    shown = texts(tempdiv.figure(sweep, x="M", width=3.25, label=renamed))
    assert shown.keys() >= {"tasks (K=16)", "fast", "$a$", "fixed"}
    assert not shown.keys() & {"task diversity M", "R = 100", "stationary"}
    assert not shown["$a$"].get_parse_math()
    assert min(x.get_fontsize() for x in shown.values()) >= 7
    by_setting = tempdiv.figure(sweep, x="M", hue="R", label={"R": "resamples"})
    assert "resamples = 100" in texts(by_setting)


# Machado, Oliveira and Fernandes (2009): what each kind of dichromat sees of linear RGB.
DICHROMATS = [
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
]


@pytest.mark.parametrize("vision", DICHROMATS)
def test_any_two_series_differ_in_shape_or_to_a_colour_blind_eye(vision):
    def seen(look):
        linear = np.array(matplotlib.colors.to_rgb(look["color"])) ** 2.2
        return np.clip(np.dot(vision, linear), 0, 1) ** (1 / 2.2)

    for one, other in itertools.combinations(style.distinct_looks(30), 2):
        has_own_shape = all(one[x] != other[x] for x in ("marker", "linestyle"))
        assert has_own_shape or np.linalg.norm(seen(one) - seen(other)) > 0.12


@pytest.mark.parametrize(
    ("mean", "error", "expected"),
    [
        (0.7134, 0.0321, r"$0.71 \pm 0.03$"),
        (0.7134, 0.0141, r"$0.713 \pm 0.014$"),
        (0.2, 0.00999, r"$0.200 \pm 0.010$"),
        (1234.5, 61, r"$1230 \pm 60$"),
        (-0.001, 0.3, r"$0.0 \pm 0.3$"),
        (0.71345, float("nan"), "$0.713$"),
        (float("nan"), float("nan"), "--"),
        (1.234e30, 6.1e28, r"$(1.23 \pm 0.06) \times 10^{30}$"),
        (-2.5e-12, 1.4e-13, r"$(-2.50 \pm 0.14) \times 10^{-12}$"),
        (3.0, 4e20, r"$(0 \pm 4) \times 10^{20}$"),
        (0.5, 3e-17, r"$0.500000 \pm 3 \times 10^{-17}$"),
        (9.999e-9, 0.0, r"$1.00 \times 10^{-8}$"),
        (1e300, float("inf"), r"$1.00 \times 10^{300}$"),
    ],
)
def test_a_mean_has_the_digits_that_its_error_supports(mean, error, expected):
    assert with_error(mean, error) == expected


def test_the_table_has_the_figures_means_and_labels(sweep, tmp_path):
    tempdiv.figure(sweep, x="M", y="share", label={"M": "50% & more"}, latex=tmp_path / "table.tex")
    text = (tmp_path / "table.tex").read_text()
    assert re.findall(r"\\(\w+)rule", text) == ["top", "mid", "bottom"]
    assert r"{50\% \& more} & stationary & R = 100 \\" in text
    assert r"{8} & $0.400 \pm 0.010$ & $0.600 \pm 0.010$ \\" in text
    assert r"{128} & $0.800 \pm 0.010$ & -- \\" in text


def test_a_scatter_shortens_a_huge_measurement_but_not_a_count(tmp_path):
    folder = write_run(tmp_path, 0.5, M=2**21)
    rows = [row | {"train_loss": 2.0**70} for row in folder.rows()]
    write_rows(folder.metrics, rows)
    tempdiv.figure(tmp_path, x="train_loss", y="M", latex=tmp_path / "table.tex")
    assert r"$1.18 \times 10^{21}$ & 2097152 " in (tmp_path / "table.tex").read_text()


def test_a_table_says_what_its_symbols_need(sweep, tmp_path, caplog):
    def table(label):
        tempdiv.figure(sweep, x="M", label={"M": label}, latex=tmp_path / "table.tex")
        return (tmp_path / "table.tex").read_text().split("\n", 1)

    needs, body = table("x̂ᵀ")
    assert needs == r"% Needs \usepackage{booktabs}."
    assert r"\ensuremath{\hat{\mbox{x}}}\textsuperscript{T}" in body
    assert "amssymb" in table("ℝ")[0] and "LaTeX" not in caplog.text
    needs, body = table("да")
    assert "да" in body and "font that has д а" in needs and "font that has д а" in caplog.text


@pytest.mark.slow
@needs_tex
def test_every_symbol_compiles_with_the_packages_that_are_named_for_it(tmp_path):
    codes = [*range(1, 0x3000), *range(0xFB00, 0xFB07), *range(0x1D400, 0x1D800)]
    accented = [x + chr(mark) for x in "xθℝ%ą²" for mark in [*range(0x300, 0x330), 0x20D7]]
    papers = {}
    for symbol in [*map(chr, codes), *accented, "x̄̂"]:
        needs, body = typeset(escaped(f"a {symbol}b")).split("\n", 1)
        if "LuaLaTeX" not in needs:
            papers.setdefault(needs.removeprefix("% Needs ").removesuffix("."), []).append(body)
    assert sum(map(len, papers.values())) > 1500
    for packages, bodies in papers.items():
        text = "\n\n".join(bodies)
        paper = rf"\documentclass{{article}}{packages}\begin{{document}}{text}\end{{document}}"
        (tmp_path / "paper.tex").write_text(paper)
        words = ["pdflatex", "-draftmode", "-interaction=batchmode", "paper.tex"]
        status = subprocess.run(words, cwd=tmp_path, capture_output=True).returncode
        log = (tmp_path / "paper.log").read_text(errors="replace")
        assert (status, re.findall(r"^(?:! |l\.\d|Missing character).*", log, re.M)) == (0, [])


@pytest.mark.slow
@needs_tex
def test_every_kind_of_table_compiles_with_a_users_text(sweep, command, tmp_path):
    kinds = [
        ["--x=M", f"--label=M=[{TEXT}", f"--label=stationary={TEXT}"],
        ["--heat=share", "--col=drift"],
        ["--y=skill_threshold"],
        ["--x=ood_loss", "--y=share"],
    ]
    for words in kinds:
        assert command("plot", sweep, *words, "--latex", "--out=.")[0] == 0
    tables = "\n\n".join(x.read_text() for x in sorted(tmp_path.glob("*.tex")))
    preamble = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=20in\begin{document}"
    Path("paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout
    printed = "".join(x.extract_text() for x in pypdf.PdfReader("paper.pdf").pages)
    assert tables.count("toprule") == 4 and "50% of $x" in printed and "—" not in printed
