"""crf-fit against Newton's method on the list of all paths, which shares neither its kernels nor its optimiser."""

import functools
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from small_tables import save, write_table

from seqeval_cli import crf_decode, crf_fit, crf_score
from seqeval_cli.crf import fit
from seqeval_cli.reports import terminal

NAMES, TAGS = ["O", "B-X", "I-X"], "--tags O,B-X,I-X"
RANDOM = np.random.default_rng(0)


def well_formed(path):
    return all(before or tag != 2 for before, tag in itertools.pairwise((0, *path)))


def draw_gold(length):
    while not well_formed(path := RANDOM.integers(0, 3, length)):
        pass
    return path


GOLD = [draw_gold(length) for length in [0, *RANDOM.integers(1, 5, 59)]]
EMISSIONS = [RANDOM.normal(size=(len(gold), 3)) * 3 + 3 * np.eye(3)[gold] for gold in GOLD]
LENGTHS = [len(gold) for gold in GOLD]


def features(path, rows):
    """How often the path uses each weight, and last the sum of its emissions."""
    counts = np.zeros((5, 3))
    counts[0, path[0]] = counts[1, path[-1]] = 1
    for before, tag in itertools.pairwise(path):
        counts[before + 2, tag] += 1
    return np.append(counts, rows[range(len(path)), path].sum())


def newton(emissions, l2=1.0, fit_scale=False, constrain=False):
    """The weights, the scale, and the nll there and at the start."""
    tables = []
    for rows, gold in zip(emissions[1:], GOLD[1:], strict=True):
        paths = [path for path in itertools.product(range(3), repeat=len(gold)) if well_formed(path) or not constrain]
        table = np.array([features(path, rows) for path in paths]) - features(gold, rows)
        tables.append(table[np.isfinite(table[:, -1])])

    def derivatives(point):
        nll, gradient, hessian = 0, 0, 0
        for table in tables:
            total = np.logaddexp.reduce(table @ point)
            shares = np.exp(table @ point - total)
            mean = shares @ table
            nll, gradient, hessian = nll + total, gradient + mean, hessian + (table - mean).T * shares @ (table - mean)
        return nll, gradient, hessian

    point, pull, free = np.append(np.zeros(15), 1), np.append(np.full(15, l2), 0), slice(15 + fit_scale)
    before = derivatives(point)[0]
    point[-1] = not fit_scale
    for damping in [0.3] * 8 + [1] * 10:
        nll, gradient, hessian = derivatives(point)
        slope = (gradient + pull * point)[free]
        point[free] -= damping * np.linalg.pinv((hessian + np.diag(pull))[free, free], 1e-10) @ slope
    assert np.abs(slope).max() < 1e-8
    return point[:-1].reshape(5, 3), point[-1], nll, before


@functools.cache
def usual(**options):
    return newton(EMISSIONS, **options)


@pytest.fixture(autouse=True)
def files(cli):
    write_table("t.parquet", gold=[[NAMES[tag] for tag in gold] for gold in GOLD], emissions=EMISSIONS)
    Path("shards").mkdir()
    for first in range(0, 60, 20):
        write_table(f"shards/{first}.parquet", gold=GOLD[first : first + 20], emissions=EMISSIONS[first : first + 20])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--l2 0.01 --fit-scale", {"l2": 0.01, "fit_scale": True}),
        ("--l2 30 --constrain --scheme IOB2", {"l2": 30, "constrain": True}),
        ("--l2 0 --fit-scale --constrain --scheme IOB2", {"l2": 0, "fit_scale": True, "constrain": True}),
    ],
)
def test_the_optimum_is_newtons(cli, device, flags, options):
    weights, scale, nll, before = usual(**options)
    run = cli(f"crf-fit t.parquet {TAGS} {flags} -o m.npz --device {device} --json")
    objective = nll + options.get("l2", 1) / 2 * np.square(weights).sum()
    expected = {"sequences": 60, "tokens": sum(LENGTHS), "objective": objective, "nll": nll, "nll_before": before}
    assert {key: run.json[key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert (run.json["converged"], run.stderr) == (True, "")
    stored, weights = np.load("m.npz"), weights.copy()
    if options.get("constrain"):
        weights[[0, 2], 2] = -np.inf
    found = np.vstack([stored["start_transitions"], stored["end_transitions"], stored["transitions"]])
    np.testing.assert_allclose(found, weights, atol=1e-3)
    assert stored["emission_scale"] == run.json["scale"] == pytest.approx(scale, rel=1e-4)


@pytest.mark.parametrize("output", ["m.npy", "m.npz --fit-scale", "m.safetensors --fit-scale"])
def test_crf_score_reads_the_model_back(cli, output):
    fitted = cli(f"crf-fit t.parquet {TAGS} --constrain --scheme IOB2 -o {output} --json").json
    scored = cli(f"crf-score t.parquet {TAGS} --transitions {output.split()[0]} --json").json
    assert scored["nll"] == pytest.approx(fitted["nll"])
    if "safetensors" in output:
        assert set(load_file("m.safetensors")) == {
            *(f"{edge}transitions" for edge in ("", "start_", "end_")),
            "emission_scale",
        }


def test_the_python_result_serves_as_transitions_and_brings_its_scale():
    weights, scale, nll, _ = usual(l2=0.01, fit_scale=True)
    found = crf_fit(EMISSIONS, GOLD, l2=0.01, fit_scale=True)
    np.testing.assert_allclose(found.transitions, weights, atol=1e-3)
    assert crf_score(EMISSIONS, GOLD, transitions=found).nll == pytest.approx(nll, rel=1e-5)
    assert crf_decode(EMISSIONS, transitions=found).pred == crf_decode(EMISSIONS, transitions=weights, scale=scale).pred


@pytest.mark.parametrize("options", ["shards", "shards --threads 3 --max-memory 60kB"])
def test_shards_give_the_same_optimum_whether_or_not_they_fit_in_memory(cli, options):
    assert cli(f"crf-fit {options} -o m.npy").status == 0
    np.testing.assert_allclose(np.load("m.npy"), usual()[0], atol=1e-3)


@pytest.mark.slow
def test_dask_gives_the_same_optimum(cli, dask):
    found = cli("crf-fit shards --l2 0.01 --fit-scale -o m.npz --scheduler local --threads 2 --json").json
    assert [found["scale"], found["nll"]] == pytest.approx(usual(l2=0.01, fit_scale=True)[1:3], rel=1e-4)


@pytest.mark.parametrize("mask", [-np.inf, -1e4, -1e30, float(np.finfo(np.float32).min)])
def test_masked_emissions_stay_out_of_the_fit(mask):
    def masked(value):
        closed = [(np.arange(3) == (gold[:, None] + 1) % 3) & (np.arange(len(gold))[:, None] == 1) for gold in GOLD]
        return [np.where(where, value, 4 * rows) for where, rows in zip(closed, EMISSIONS, strict=True)]

    found = crf_fit(masked(mask), GOLD, fit_scale=True)
    assert found.converged
    assert [found.scale, found.nll] == pytest.approx(newton(masked(-np.inf), fit_scale=True)[1:3], rel=1e-4)


@pytest.mark.parametrize("factor", [1e-3, 1e4, -1])
def test_the_scale_undoes_any_factor_on_the_emissions(recwarn, factor):
    _, scale, nll, _ = usual(l2=0.01, fit_scale=True)
    found = crf_fit([rows * factor for rows in EMISSIONS], GOLD, l2=0.01, fit_scale=True)
    assert found.converged and [found.scale * factor, found.nll] == pytest.approx([scale, nll], rel=1e-4)
    assert ["same order" in str(one.message) for one in recwarn] == [True] * (factor < 0)


def test_emissions_without_a_preference_leave_the_scale_alone():
    found = crf_fit([np.full_like(rows, 7) for rows in EMISSIONS], GOLD, fit_scale=True)
    assert found.converged and found.scale == pytest.approx(1)


@pytest.mark.parametrize(
    ("flags", "separable", "words"),
    [
        ("--l2 0", False, "never takes 2 of"),
        ("--fit-scale", True, "leave out --fit-scale"),
        ("--l2 0 --fit-scale --constrain --scheme IOB2", True, "--l2"),
    ],
)
def test_no_finite_optimum_is_a_warning_and_no_convergence(cli, flags, separable, words):
    gold = np.concatenate(GOLD)
    save(e=np.eye(3)[gold] if separable else np.concatenate(EMISSIONS), y=gold, n=LENGTHS)
    run = cli(f"crf-fit e.npy y.npy --lengths n.npy {TAGS} {flags} -o m.npz --json")
    assert (run.status, run.json["converged"]) == (0, False)
    assert "no finite optimum" in run.stderr and words in run.stderr


def test_stopping_short_is_a_warning(cli, monkeypatch):
    monkeypatch.setattr(fit, "MAX_ITERATIONS", 2)
    run = cli(f"crf-fit t.parquet {TAGS} -o m.npz --json")
    assert (run.status, run.json["converged"]) == (0, False) and "after iteration 2. A larger --l2" in run.stderr


def test_float32_input_is_fitted_in_float64_unless_asked_and_then_says_if_it_fell_short(cli):
    save(e=np.tile(np.concatenate(EMISSIONS), (50, 1)).astype(np.float32), y=np.concatenate(GOLD * 50), n=LENGTHS * 50)
    line = "crf-fit e.npy y.npy --lengths n.npy --l2 50 -o m.npy --json"
    assert cli(line).json["converged"]
    np.testing.assert_allclose(np.load("m.npy"), usual()[0], atol=1e-4)
    run = cli(f"{line} --dtype float32")
    assert ("--dtype float64" in run.stderr) != run.json["converged"]
    np.testing.assert_allclose(np.load("m.npy"), usual()[0], atol=1e-3 if run.json["converged"] else 0.1)


def test_a_terminal_shows_one_bar_with_the_iterations(cli, monkeypatch):
    heard = []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for method in ("begin", "remark"):
        monkeypatch.setattr(terminal.ProgressBar, method, lambda _, *told: heard.append(told))
    found = cli("crf-fit shards -o m.npz --json").json
    assert len(heard) == 1 + found["iterations"]
    assert heard[-1] == (f"iteration {found['iterations']}, objective {found['objective']:.2f}",)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("e.npy y.npy --l2 -1", ["--l2", "negative"]),
        ("e.npy y.npy --l2 nan", ["--l2"]),
        ("e.npy y.npy --fit-scale", [".npz"]),
        ("e.npy y.npy --resume", ["--resume"]),
        ("e.npy y.npy --max-memory 1kB", ["--max-memory"]),
        ("closed.npy y.npy", ["closed.npy, sequence 1, token 1", "'I-X' has an emission of -inf"]),
        ("nan.npy y.npy", ["sequence 1, token 1", "NaN"]),
        ("e.npy y.npy --constrain --scheme IOB2", ["y.npy, sequence 1, token 1", "'I-X' after 'O'", "convert"]),
        ("e.npy y.npy --constrain --scheme IOB1", ["sequence 0, token 0", "'B-X' at the start", "convert"]),
        ("e.npy y.npy --constrain --scheme IOBES", ["sequence 0, token 1", "'I-X' at the end", "convert"]),
    ],
)
def test_what_cannot_be_fitted_is_refused(cli, line, words):
    last = np.arange(12).reshape(2, 2, 3) == 11
    save(e=np.zeros((2, 2, 3)), closed=np.where(last, -np.inf, 0), nan=np.where(last, np.nan, 0), y=[[1, 2], [0, 2]])
    error = cli(f"crf-fit {line} {TAGS} --no-padding -o m.npy").error
    assert [word for word in words if word not in error] == []
    assert not Path("m.npy").exists()


def test_one_model_needs_one_file(cli):
    assert "-o model.npz" in cli("crf-fit shards -o models/").error
