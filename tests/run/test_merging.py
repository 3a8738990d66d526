"""However the input is cut, the result is that of one file."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from run.corpus import (
    EDGES,
    JOBS,
    MODEL,
    TAGS,
    changed,
    cut,
    everything,
    figures,
    nearly,
    rows_in,
    write,
    write_conll,
)


@pytest.mark.parametrize("command", JOBS)
@pytest.mark.parametrize("output", [".parquet", "/"])
def test_figures_and_rows_equal_those_of_one_file(cli, table, command, output):
    expected = everything(cli, command, "whole.parquet")
    assert expected["rows"]
    assert everything(cli, command, "shards", output, "--threads 3") == nearly(expected)


@pytest.mark.parametrize("line", [f"crf-score {{}} {MODEL} --worst 9", f"crf-decode {{}} {MODEL} --worst 9"])
def test_sums_do_not_depend_on_the_threads_and_the_worst_are_numbered_across_shards(cli, table, line):
    alone, together = (figures(cli(f"{line.format('shards')} --threads {threads} --json")) for threads in (1, 4))
    assert alone == together == nearly(figures(cli(f"{line.format('whole.parquet')} --json")))


def test_the_report_shows_the_same_examples(cli, table):
    pages = []
    for source in ("whole.parquet", "shards"):
        cli(f"chunk-eval {source} --report page.html")
        pages.append(Path("page.html").read_text().replace(f"<code>{source}<", "").replace(f": {source}<", ""))
    assert pages[0] == pages[1]


@pytest.mark.parametrize("edges", [(0, 90), (0, 1, 50, 50, 89, 90), range(0, 91, 3), EDGES])
@pytest.mark.parametrize("output", [".parquet", "/"])
def test_gold_may_be_cut_differently_from_the_predictions(cli, table, edges, output):
    cut(table.select(["id", "tokens", "gold"]), "gold", edges)
    cut(table.select(["id", "tokens", "pred"]), "pred")
    expected = figures(cli("chunk-eval whole.parquet --id id --errors expected.parquet --json"))
    assert figures(cli(f"chunk-eval gold pred --id id --errors errors{output} --json")) == expected
    assert rows_in(f"errors{output}") == rows_in("expected.parquet")
    assert cli("chunk-eval gold pred --json").json["correct"] == expected["correct"]


def test_conll_shards_of_gold_meet_parquet_shards_of_predictions(cli, table):
    table = table.filter([bool(tokens) for tokens in table["tokens"].to_pylist()])  # CoNLL has no empty sequence
    write(table, "whole.parquet")
    cut(table, "gold", (0, 0, 30, 31, 90), "{}.conll", write_conll)
    cut(table.select(["pred"]), "pred")
    assert figures(cli("chunk-eval gold pred -o out/ --json")) == figures(cli("chunk-eval whole.parquet --json"))


def in_another_manner(table, path):
    """Each shard as another writer would store it."""
    manner = int(path.stem[5:]) % 4
    strings = [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string()), pa.string()][manner]
    lists = pa.large_list if manner % 2 else pa.list_
    vectors = pa.list_(pa.float64(), len(TAGS)) if manner > 1 else lists(pa.float64())
    kinds = {"gold": lists(strings), "pred": lists(strings), "domain": strings, "emissions": lists(vectors)}
    columns = {
        name: pa.array(table[name].to_pylist(), kinds.get(name, table[name].type)) for name in table.column_names
    }
    write(pa.table(dict(sorted(columns.items(), reverse=manner % 2))), path)


@pytest.mark.parametrize("command", JOBS)
@pytest.mark.parametrize("output", [".parquet", "/"])
def test_shards_may_differ_in_dictionary_list_type_and_column_order(cli, table, command, output):
    cut(table, "mixed", write=in_another_manner)
    assert everything(cli, command, "mixed", output) == nearly(everything(cli, command, "whole.parquet"))


def test_columns_of_one_type_that_swap_places_are_told_apart(cli, table):
    write(table[:40].select(["gold", "pred"]), "swapped/0.parquet")
    write(table[40:].select(["pred", "gold"]), "swapped/1.parquet")
    assert figures(cli("chunk-eval swapped --json")) == figures(cli("chunk-eval whole.parquet --json"))


def test_each_shard_has_its_own_class_labels(cli, table):
    def labelled(table, path):
        names = TAGS[::-1] if int(path.stem[5:]) % 2 else TAGS
        feature = {"_type": "List", "feature": {"_type": "ClassLabel", "names": names}}
        ids = {side: [list(map(names.index, row)) for row in table[side].to_pylist()] for side in ("gold", "pred")}
        metadata = {"huggingface": json.dumps({"info": {"features": dict.fromkeys(ids, feature)}})}
        write(pa.table(ids, pa.schema(dict.fromkeys(ids, pa.list_(pa.int64())), metadata)), path)

    cut(table, "labelled", write=labelled)
    assert figures(cli("chunk-eval labelled --json")) == figures(cli("chunk-eval whole.parquet --json"))


def write_json_lines(table, path):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


@pytest.mark.parametrize("command", JOBS)
@pytest.mark.parametrize(
    ("extension", "writer"), [("jsonl", write_json_lines), ("arrow", pyarrow.feather.write_feather)]
)
def test_shards_of_other_formats_may_be_empty_too(cli, table, command, extension, writer):
    cut(table, "other", name=f"part-{{}}.{extension}", write=writer)
    expected = everything(cli, command, "whole.parquet")
    assert everything(cli, command, "other") == nearly(expected)
    assert figures(cli(JOBS[command].format(input="other", output="/") + " --json")) == nearly(expected["figures"])


@pytest.mark.parametrize("command", JOBS)
def test_a_shard_of_empty_sequences_counts_them_and_has_the_usual_columns(cli, table, command):
    write(table[3:4], "shards/part-0.parquet")
    write(pa.concat_tables([table[3:4], table]), "whole.parquet")
    assert everything(cli, command, "shards", "/") == nearly(everything(cli, command, "whole.parquet"))
    assert len({pq.read_schema(file) for file in Path("rows").iterdir()}) == 1


def write_arrays(table, path):
    lengths = [len(row) for row in table["gold"].to_pylist()]
    gold = [TAGS.index(tag) for row in table["gold"].to_pylist() for tag in row]
    emissions = np.reshape([vector for row in table["emissions"].to_pylist() for vector in row], (-1, len(TAGS)))
    np.savez(path, emissions=emissions, gold=np.array(gold, int), lengths=np.array(lengths, int))


def test_archives_of_flat_arrays_are_shards(cli, table):
    cut(table, "flat", name="part-{}.npz", write=write_arrays)
    expected = figures(cli(f"crf-score whole.parquet {MODEL} --worst 3 -o expected.parquet --json"))
    for output in ("-o out/", "-o out/ --resume", ""):
        run = cli(f"crf-score flat --lengths flat:lengths {MODEL} --worst 3 {output} --json")
        assert figures(run) == nearly(expected)
        assert run.stderr == "warning: --resume skipped 13 of 13 shards.\n" * ("--resume" in output)
    assert [row["nll"] for row in rows_in("out")] == nearly([row["nll"] for row in rows_in("expected.parquet")])


def test_flat_arrays_may_be_cut_elsewhere_than_their_lengths(cli, table):
    cut(table, "flat", (0, 30, 90), "part-{}.npz", write_arrays)
    cut(table, "other", (0, 50, 90), "part-{}.npz", write_arrays)
    line = f"crf-score flat --lengths other:lengths {MODEL} --json"
    assert figures(cli(line)) == nearly(figures(cli(f"crf-score whole.parquet {MODEL} --json")))
    assert "shards that know their sequences" in cli(f"{line} -o out/").error


@pytest.fixture
def token_rows(table):
    rows = [
        {"sentence": row["id"], "domain": row["domain"], "token": token, "gold": gold, "pred": pred}
        for row in table.to_pylist()
        for token, gold, pred in zip(row["tokens"], row["gold"], row["pred"], strict=True)
    ]
    write(rows := pa.Table.from_pylist(rows), "tokens.parquet")
    return rows


@pytest.mark.parametrize(("extension", "writer"), [("parquet", write), ("csv", pyarrow.csv.write_csv)])
def test_rows_of_one_sequence_may_run_on_through_later_shards(cli, token_rows, extension, writer):
    edges = (0, 0, 2, 3, 3, 4, 50, 51, 52, 200, 301, len(token_rows) - 1, len(token_rows))
    cut(token_rows, "cut", edges, f"part-{{}}.{extension}", writer)
    options = "--group-by sentence --id sentence --by domain --json"
    expected = figures(cli(f"chunk-eval tokens.parquet {options} --errors expected.parquet"))
    assert figures(cli(f"chunk-eval cut {options}")).items() <= expected.items()
    assert figures(cli(f"chunk-eval cut {options} --errors errors.parquet")) == expected
    assert rows_in("errors.parquet") == rows_in("expected.parquet")
    cut(token_rows, "gold", (0, 99, 100, len(token_rows)))
    for more in ("", "--resume"):
        assert figures(cli(f"chunk-eval gold cut {options} -o out/ --errors errors/ {more}")) == expected
    each = [json.loads(file.read_text()) for file in Path("out").glob("*.json")]
    assert (len(each), sum(one["tokens"] for one in each)) == (len(edges) - 1, len(token_rows))


def test_a_key_that_returns_in_a_later_shard_is_an_error(cli, token_rows):
    cut(changed(token_rows, "sentence", len(token_rows) - 1, "s0"), "cut", (0, 100, len(token_rows)))
    error = cli("chunk-eval cut --group-by sentence").error
    assert "cut/part-1.parquet" in error and "'s0' returns" in error


def test_tab_separated_shards_must_be_cut_between_sequences(cli, token_rows):
    def write_tabs(rows, path):
        lines = [rows.column_names, *(row.values() for row in rows.to_pylist())]
        path.write_text("".join("\t".join(line) + "\n" for line in lines))

    second = token_rows["sentence"].to_pylist().index("s1")
    cut(token_rows, "tabs", (0, second, len(token_rows)), "{}.tsv", write_tabs)
    line = "chunk-eval {} --group-by sentence --json"
    assert figures(cli(line.format("tabs"))) == figures(cli(line.format("tokens.parquet")))
    cut(token_rows, "tabs", (0, second - 1, len(token_rows)), "{}.tsv", write_tabs)
    assert "tabs/1.tsv: its first rows go on with the last sequence of tabs/0.tsv" in cli(line.format("tabs")).error


@pytest.mark.parametrize(("name", "writer"), [("{}.parquet", write), ("{}.conll", write_conll)])
def test_rows_of_tokens_meet_shards_that_know_their_sequences(cli, table, token_rows, name, writer):
    cut(table.filter([bool(tokens) for tokens in table["tokens"].to_pylist()]), "gold", (0, 0, 9, 90), name, writer)
    cut(token_rows, "pred", (0, 2, 99, len(token_rows)))
    expected = figures(cli("chunk-eval tokens.parquet --group-by sentence --json"))
    assert figures(cli("chunk-eval gold pred --group-by sentence -o out/ --json")) == expected


@pytest.mark.parametrize("index", [0, 4, 12])
def test_an_empty_shard_may_have_no_columns_or_others(cli, table, index):
    for empty in (pa.table({}), pa.table({"other": pa.array([], pa.int8())})):
        write(empty, f"shards/part-{index}.parquet")
        assert figures(cli("chunk-eval shards --json")) == figures(cli("chunk-eval whole.parquet --json"))
        assert everything(cli, "crf-decode", "shards", "/") == nearly(everything(cli, "crf-decode", "whole.parquet"))
