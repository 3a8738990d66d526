import math
from pathlib import Path

import numpy as np
import pytest
from all_paths import AllPaths, chunks_of
from small_tables import read_table, save, write_table

from seqeval_cli import crf_score
from seqeval_cli.crf.model import build_model

NAMES = ["O", "B-X", "I-X"]
LENGTHS = [3, 0, 1, 5, 2, 4]
RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.normal(size=(5, 3))
EMISSIONS = [RANDOM.normal(size=(length, 3)) * 2 for length in LENGTHS]
GOLD = [RANDOM.integers(0, 3, length) for length in LENGTHS]
PATHS = [AllPaths(build_model(MATRIX, 3), rows) for rows in EMISSIONS]
LIKELIHOODS = [paths.log_likelihood(gold) for paths, gold in zip(PATHS, GOLD, strict=True)]
MODEL = "--transitions w.npy --tags O,B-X,I-X"


def named(ids):
    return [NAMES[tag] for tag in ids]


@pytest.fixture(autouse=True)
def files(cli):
    tokens = [list("abcde"[:length]) for length in LENGTHS]
    write_table("t.parquet", 4, id=list("uvwxyz"), tokens=tokens, gold=list(map(named, GOLD)), emissions=EMISSIONS)
    padded, labels = np.full((6, 5, 3), np.nan), np.full((6, 5), -100)
    for row, length in enumerate(LENGTHS):
        padded[row, :length], labels[row, :length] = EMISSIONS[row], GOLD[row]
    save(w=MATRIX, padded=padded, labels=labels, weights=np.arange(6.0), n=LENGTHS)
    save(flat=np.concatenate(EMISSIONS), ids=np.concatenate(GOLD))


@pytest.mark.parametrize("inputs", ["t.parquet", "padded.npy labels.npy", "flat.npy ids.npy --lengths n.npy"])
def test_likelihoods_are_those_of_all_paths(cli, device, inputs):
    found = cli(f"crf-score {inputs} {MODEL} -o s.parquet --device {device} --json").json
    rows = read_table("s.parquet")
    assert rows["length"] == LENGTHS and rows["log_likelihood"] == pytest.approx(LIKELIHOODS)
    assert rows["log_partition"] == pytest.approx([paths.log_partition for paths in PATHS])
    assert [found["nll"], found["nll_per_token"]] == pytest.approx([-sum(LIKELIHOODS), -sum(LIKELIHOODS) / 15])


def test_weighted_gradients_and_marginals_are_padded_as_the_input_is(cli, device):
    outputs = "--grad-emissions e.npy --grad-transitions t.npy --marginals m.npy"
    assert cli(f"crf-score padded.npy labels.npy {MODEL} --weights weights.npy {outputs} --device {device}").status == 0
    by_emissions, marginals, by_model = np.zeros((6, 5, 3)), np.zeros((6, 5, 3)), np.zeros((5, 3))
    for row, (paths, gold) in enumerate(zip(PATHS, GOLD, strict=True)):
        one, other = paths.gradients(gold)
        by_emissions[row, : len(gold)], marginals[row, : len(gold)] = row * one, paths.marginals()
        by_model += row * other
    for name, expected in {"e": by_emissions, "t": by_model, "m": marginals}.items():
        np.testing.assert_allclose(np.load(f"{name}.npy"), expected, atol=1e-9)


def test_decoding_carries_the_other_columns_and_chunk_eval_follows(cli, device):
    found = cli(f"crf-decode t.parquet {MODEL} -o p.parquet --device {device} --json").json
    rows = read_table("p.parquet")
    assert list(rows) == ["id", "tokens", "gold", "pred", "score"]
    assert rows["pred"] == [named(paths.ranked[0]) for paths in PATHS]
    assert found["score"] == pytest.approx(float(sum(max(paths.scores.values()) for paths in PATHS)))
    assert cli("chunk-eval p.parquet --json").json["pred"] == sum(len(chunks_of(tags)) for tags in rows["pred"])


def test_the_best_paths_come_ranked_with_their_probabilities(cli, device):
    rows = cli(f"crf-decode t.parquet {MODEL} --top-k 4 --confidence --per-sequence --device {device} --json").json[
        "rows"
    ]
    expected = [(row, rank, path) for row, paths in enumerate(PATHS) for rank, path in enumerate(paths.ranked[:4])]
    assert [(one["sequence"], one["rank"], one["pred"]) for one in rows] == [
        (*at, named(path)) for *at, path in expected
    ]
    for one, (row, _, path) in zip(rows, expected, strict=True):
        assert one["id"] == "uvwxyz"[row]
        assert [one["probability"], one["entropy"]] == pytest.approx(
            [PATHS[row].probability[path], PATHS[row].entropy()]
        )
        assert one["confidence"] == pytest.approx(PATHS[row].marginals()[range(len(path)), list(path)])


def test_each_chunk_has_the_probability_of_all_paths_that_hold_it(cli, device):
    assert cli(f"crf-decode t.parquet {MODEL} --chunks c.parquet --id id --device {device}").status == 0
    rows = read_table("c.parquet")
    expected = [(row, chunk) for row, paths in enumerate(PATHS) for chunk in chunks_of(named(paths.ranked[0]))]
    assert list(zip(rows["sequence"], rows["start"], rows["end"], strict=True)) == [(r, *c[:2]) for r, c in expected]
    assert rows["probability"] == pytest.approx([PATHS[row].chunk_probabilities(NAMES)[c] for row, c in expected])
    assert rows["text"] == [" ".join("abcde"[start:end]) for _, (start, end, _) in expected]
    assert rows["id"] == ["uvwxyz"[row] for row, _ in expected]


def test_each_gold_chunk_has_the_probability_of_all_paths_that_hold_it(cli, device):
    run = cli(f"crf-score t.parquet {MODEL} --chunks c.parquet --id id --device {device}")
    rows = read_table("c.parquet")
    assert (run.status, run.stderr) == (0, "")
    assert list(rows) == ["id", "sequence", "start", "end", "type", "text", "probability"]
    expected = [(row, chunk) for row, gold in enumerate(GOLD) for chunk in chunks_of(named(gold))]
    assert list(zip(rows["sequence"], rows["start"], rows["end"], strict=True)) == [(r, *c[:2]) for r, c in expected]
    assert rows["probability"] == pytest.approx([PATHS[row].chunk_probabilities(NAMES)[c] for row, c in expected])
    assert rows["text"] == [" ".join("abcde"[start:end]) for _, (start, end, _) in expected]


def test_gold_chunks_are_numbered_across_shards(cli):
    Path("parts").mkdir()
    for part, rows in enumerate((slice(0, 3), slice(3, 6))):
        write_table(f"parts/{part}.parquet", gold=list(map(named, GOLD[rows])), emissions=EMISSIONS[rows])
    cli(f"crf-score t.parquet {MODEL} --chunks whole.parquet")
    assert cli(f"crf-score parts {MODEL} --chunks chunks/").status == 0
    assert read_table("chunks")["sequence"] == read_table("whole.parquet")["sequence"]


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        ("w.npy --scale 0.3", 0.3),
        ("m.npz", 0.3),
        ("m.npz --scale 2", 2),
        ("m.npz --scale 1", 1),
        ("m.npz --scale 0", 0),
        ("m.npz:crf.transitions", 0.3),
        ("w.npy --scale -1", -1),
    ],
)
def test_a_scale_multiplies_the_emissions_and_what_is_forbidden_stays_so(cli, device, model, scale):
    weights = {"transitions": MATRIX[2:], "start_transitions": MATRIX[0], "end_transitions": MATRIX[1]}
    np.savez("m.npz", **{f"crf.{name}": one for name, one in (weights | {"emission_scale": 0.3}).items()})
    rows, gold = EMISSIONS[3], GOLD[3]
    forbidden = (np.arange(3) == (gold[:, None] + 1) % 3) & (np.arange(5)[:, None] % 2 == 0)
    save(e=np.where(forbidden, -np.inf, rows)[None], y=gold[None])
    paths = AllPaths(build_model(MATRIX, 3), np.where(forbidden, -np.inf, rows * scale))
    line = f"e.npy y.npy --transitions {model} --device {device} --json"
    run = cli(f"crf-score {line} --grad-emissions g.npy")
    assert run.json["log_likelihood"] == pytest.approx(paths.log_likelihood(gold))
    assert ("A scale of" in run.stderr) == (scale <= 0)
    np.testing.assert_allclose(np.load("g.npy")[0], scale * paths.gradients(gold)[0], atol=1e-9)
    assert cli(f"crf-decode {line}").json["score"] == pytest.approx(float(max(paths.scores.values())))


def test_another_scale_is_not_resumed(cli):
    line = f"crf-score t.parquet {MODEL} -o out/ --json"
    cli(line)
    assert cli(f"{line} --scale 0.5 --resume").json["nll"] == cli(f"{line} --scale 0.5").json["nll"]


def test_flairs_markers_need_a_layout(cli):
    save(e=np.arange(8.0).reshape(1, 2, 4) % 3, y=[[0, 1]], square=np.arange(16.0).reshape(4, 4) % 5)
    emissions, square, tags = np.load("e.npy"), np.load("square.npy"), "O,B-X,<START>,<STOP>"
    line = f"crf-score e.npy y.npy --transitions square.npy --tags '{tags}' --json"
    assert "--layout flair" in cli(line).error
    with pytest.raises(ValueError, match="flair"):
        crf_score(emissions, [[0, 1]], transitions=square, tags=tags)
    expected = pytest.approx(AllPaths(build_model(square, 4), emissions[0]).log_likelihood([0, 1]))
    assert cli(f"{line} --layout from-to").json["log_likelihood"] == expected
    assert crf_score(emissions, [[0, 1]], transitions=square, tags=tags, layout="from-to").log_likelihood == expected


@pytest.mark.parametrize("option", ["--outside", "--ignore-tag"])
@pytest.mark.parametrize("constraint", ["", "--constrain --scheme IOB2"])
def test_a_special_tag_on_a_path_is_o(cli, option, constraint):
    save(e=np.log([[[0.1, 0.7, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6]]]))
    line = f"crf-decode e.npy --transitions none --tags O,B-X,I-X,X {option} X {constraint}"
    assert cli(f"{line} -o p.parquet --chunks c.parquet").status == 0
    assert read_table("p.parquet")["pred"] == [["B-X", "O"]]
    legal = 0.7 + 0.2 * 0.8 if constraint else 1
    assert read_table("c.parquet")["probability"] == pytest.approx([(0.7 + 0.1 * (not constraint)) * 0.8 / legal])


def test_steps_first_arrays_give_steps_first_outputs(cli):
    save(padded_t=np.load("padded.npy").swapaxes(0, 1), labels_t=np.load("labels.npy").T)
    for mark, option in (("", ""), ("_t", "--steps-first")):
        line = f"padded{mark}.npy labels{mark}.npy {MODEL} {option}"
        cli(f"crf-score {line} --grad-emissions g{mark}.npy -o s{mark}.npy")
        cli(f"crf-decode {line} --marginals m{mark}.npy -o p{mark}.npy")
    for name in "gmp":
        np.testing.assert_array_equal(np.load(f"{name}_t.npy"), np.load(f"{name}.npy").swapaxes(0, 1), strict=True)
    assert np.load("s_t.npy") == pytest.approx(LIKELIHOODS)


def test_the_byte_order_of_float32_changes_nothing(cli):
    flat = np.concatenate(EMISSIONS)
    save(big=flat.astype(">f4"), little=flat.astype("<f4"))
    for order in ("big", "little"):
        cli(f"crf-score {order}.npy ids.npy --lengths n.npy {MODEL} --marginals {order}-marginals.npy")
    found = crf_score(flat.astype(">f4"), np.concatenate(GOLD), lengths=LENGTHS, transitions=MATRIX, marginals=True)
    for marginals in (found.marginals, np.load("big-marginals.npy")):
        np.testing.assert_array_equal(marginals, np.load("little-marginals.npy"), strict=True)


def test_constraints_repair_a_token_classifier(cli):
    save(noise=np.random.default_rng(1).normal(size=(734, 9)))
    line = "crf-decode noise.npy gold.npy --lod lod.npy --tags tags.txt --transitions none -o p.parquet"
    dropped = []
    for options in ("", "--constrain --scheme IOB2"):
        cli(f"{line} {options}")
        dropped.append(cli("chunk-eval p.parquet --strict --scheme IOB2 --json").json["dropped"]["pred"])
    assert dropped[0] > 100 and dropped[1] == 0


def test_forbidden_gold_makes_the_totals_null_and_fails_a_gate(cli):
    run = cli(f"crf-score t.parquet {MODEL} --constrain --scheme IOB2 --max nll=1e9 --json")
    ill_formed = sum("O I-X" in " ".join(["O", *named(gold)]) for gold in GOLD)
    assert (run.status, run.json["nll"], run.json["impossible"]) == (1, None, ill_formed)


@pytest.mark.parametrize("key", ["nll", "nll_per_token"])
def test_the_least_likely_gold_comes_first(cli, key):
    losses = [-one / (max(n, 1) if key == "nll_per_token" else 1) for one, n in zip(LIKELIHOODS, LENGTHS, strict=True)]
    worst = cli(f"crf-score t.parquet {MODEL} --worst 3 --rank-by {key} --json").json["worst"]
    assert [one["sequence"] for one in worst] == list(np.argsort(losses)[::-1][:3])


def test_the_least_sure_path_comes_first(cli):
    chances = [max(paths.probability.values()) for paths in PATHS]
    worst = cli(f"crf-decode t.parquet {MODEL} --worst 2 --json").json["worst"]
    assert [one["probability"] for one in worst] == pytest.approx(sorted(chances)[:2])


def test_the_table_of_the_worst_marks_where_gold_and_the_best_path_differ(cli):
    table = cli("crf-score test.parquet --transitions transitions.npy --tags tags.txt --worst 2 --id id").stdout
    assert "between [kyoto/B-LOC>O] and" in table


def test_scores_that_overflow_an_exponential_are_right(cli, device):
    save(e=np.array([[0, -90], [-90, 0]], np.float32), y=[0, 1], n=[2], w=[[0, -1e4], [-1e4, 0]])
    found = cli(f"crf-score e.npy y.npy --lengths n.npy --transitions w.npy --device {device} --json").json
    assert found["nll"] == pytest.approx(1e4 - 90 + math.log(2))


def test_sums_do_not_depend_on_the_threads(cli):
    save(e=np.random.default_rng(2).normal(size=(400_000, 3)), y=np.zeros(400_000, int), n=[20] * 20_000)
    line = f"crf-score e.npy y.npy --lengths n.npy {MODEL} --json"
    assert cli(f"{line} --threads 1").json == cli(f"{line} --threads 5").json


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nan.npy --lengths n.npy --transitions w.npy", "nan.npy, sequence 2, token 0"),
        ("closed.npy --lengths n.npy --transitions w.npy", "sequence 2"),
        ("t.parquet --transitions transitions.npy", "transitions.npy"),
        ("t.parquet --transitions w.npy --tags O,B-X", "2 tags are named"),
        ("t.parquet --transitions w.npy --constrain", "--scheme"),
        ("t.parquet --transitions w.npy --top-k 0", "--top-k"),
        ("t.parquet --transitions w.npy --dtype float16", "--dtype"),
        ("padded.npy --transitions w.npy", "padding"),
        ("t.parquet", "--transitions"),
        ("t.parquet --transitions w.npy --scale nan", "--scale"),
        ("flat.npy --lengths n.npy --transitions w.npy --scale 1e38 --dtype float32", "--dtype float64"),
    ],
)
def test_what_cannot_be_decoded_is_refused(cli, line, words):
    for name, value in (("nan", np.nan), ("closed", -np.inf)):
        save(**{name: np.where(np.arange(15)[:, None] == 3, value, np.concatenate(EMISSIONS))})
    assert words in cli(f"crf-decode {line} -o p.parquet").error
    assert not Path("p.parquet").exists()
