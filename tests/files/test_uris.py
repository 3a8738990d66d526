"""URIs: secrets reach the store, and nothing that is printed or stored."""

import ntpath
import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.fs
import pytest
from files.store import Store
from hypothesis import example, given, settings
from hypothesis import strategies as st
from run.corpus import MODEL, figures, files_below

from seqeval_cli.cli import run
from seqeval_cli.errors import InputError
from seqeval_cli.files import sources, uris
from seqeval_cli.files.outputs.staging import require_apart

MARK = "ZQ"  # lies between any two other characters of a secret, and nowhere else
PIECES = [*"/@:?*[]%+=&# '\\\"é", "%2F", "?x=", "://"]
secrets = st.tuples(st.sampled_from(["", "12/", "/"]), st.lists(st.sampled_from(PIECES), max_size=4)).map(
    lambda parts: parts[0] + MARK + "".join(piece + MARK for piece in parts[1])
)


@pytest.fixture
def store(monkeypatch, table):
    """However a URI is read, pyarrow gets it only if it names the mock. Otherwise it is refused in pyarrow's words."""
    connect = pyarrow.fs.FileSystem.from_uri

    class Fenced:
        @staticmethod
        def from_uri(uri):
            started.logins.append(urlsplit(uri).password)
            if not uri.partition("?")[2].startswith(started.s3("").partition("?")[2]):
                raise pa.ArrowInvalid(f"Cannot parse URI: '{uri}'")
            return connect(uri)

    with Store() as started:
        for name, value in started.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(pyarrow.fs, "FileSystem", Fenced)
        started.logins = []
        started.objects = {"a.parquet": Path("whole.parquet").read_bytes(), "bad.parquet": b"damaged"}
        started.objects |= {"odd.conll": b"a B-x B-X\n", "tags.txt": b"O\nB-X\n"}
        yield started
        started.shutdown()


@settings(max_examples=4)
@given(secret=secrets)
@example(secret="ZQ/ZQ")
@example(secret="ZQ@ZQ/ZQ:ZQ")
@example(secret="ZQ@ZQ/ZQ?x=ZQ")
def test_no_secret_is_printed_or_stored(store, capsys, secret):
    store.denied = {"PUT", "HEAD"} if len(secret) % 3 == 2 else set()

    def uri(key):
        return store.s3(key, secret)

    for line in (
        ["chunk-eval", uri("a.parquet:gold"), uri("a.parquet"), "--json", "-o", uri("out.json")],
        ["chunk-eval", uri("odd.conll"), "--tags", uri("tags.txt"), "--resume", "-o", uri("out/")],
        ["chunk-eval", uri("bad.parquet")],
        ["chunk-eval", "whole.parquet", "--tags", uri("none.txt")],
        ["chunk-eval", "whole.parquet", "-o", uri("out2/"), "--errors", uri("out.csv")],
        ["chunk-eval", uri("none*")],
        ["chunk-eval", uri("a.parquet") + "&sig=ZQ ZQ"],
        ["chunk-eval", "whole.parquet", "--format", uri("a.parquet")],
        ["chunk-eval", "whole.parquet", "--threads=" + uri("a.parquet")],
        ["multi-dot", "transitions.npy", "transitions.npy", "--explain", "-o", uri("out.npy")],
    ):
        run(line)
        printed = "".join(capsys.readouterr())
        assert printed and MARK.lower() not in printed.lower() and "bug" not in printed.split(), line
    assert not any(MARK.encode() in content for key, content in store.objects.items() if "out" in key)


@pytest.mark.parametrize("secret", ["abc/def", "12/ab+c=", "a@b", "a/b@c", "a:b*c?d=e", "100%", "abc%2Fdef"])
def test_a_secret_reaches_the_store_as_it_was_pasted(cli, store, secret):
    found = cli(f"chunk-eval '{store.s3('a.parquet', secret)}' --json")
    assert found.json["inputs"]["gold"] == "s3://bucket/a.parquet"
    assert list(map(unquote, store.logins)) == [unquote(secret)]


def test_an_object_may_have_an_at_sign_in_its_name(cli, store):
    store.objects["run@2/a.parquet"] = store.objects["a.parquet"]
    assert figures(cli(f"chunk-eval {store.s3('run@2')} --json")) == figures(cli("chunk-eval whole.parquet --json"))


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("hdfs://host:8020/run@2/a.parquet", "hdfs://host:8020/run@2/a.parquet"),
        ("hdfs://host:8020", "hdfs://host:8020"),
        ("s3://bucket/run@2/a:b", "s3://bucket/run@2/a:b"),
        ("abfs://account:ab/cd==@container/a", "abfs://container/a"),
        ("abfs://account@host:1/container/a?client_secret=a@b", "abfs://host:1/container/a"),
        ("abfss://gold@account.dfs.core.windows.net/a?sig=b", "abfss://gold@account.dfs.core.windows.net/a"),
        ("abfss://gold:ab/cd==@account.dfs.core.windows.net/a", "abfss://gold@account.dfs.core.windows.net/a"),
        ("s3://key:secret/bucket/a", "s3://..."),
        ("file:///C:/a@b", "file:///C:/a@b"),
    ],
)
def test_only_the_login_and_the_options_are_hidden(uri, expected):
    assert uris.shown(uri) == expected


def test_two_azure_containers_are_two_places():
    one, other = (f"abfss://{container}@account.dfs.core.windows.net/a.parquet" for container in ("in", "out"))
    require_apart([other], [], [one])
    with pytest.raises(InputError, match="overwrite an input"):
        require_apart([one], [], [one])


def test_file_uris_are_percent_decoded(cli, table):
    Path("my data").mkdir()
    source, output = (Path("my data", name).absolute() for name in ("é.parquet", "out"))
    os.rename("whole.parquet", source)
    assert cli(f"crf-decode {source.as_uri()} {MODEL} -o {output.as_uri()}/ --json").json["sequences"] == len(table)
    assert files_below(output) == ["é.parquet"]


def test_a_file_uri_may_name_a_folder_with_a_percent_sign(cli, table):
    os.renames("whole.parquet", "city=New%20York/a.parquet")
    assert cli(f"chunk-eval file://{Path.cwd().as_posix()}/city=New%20York/a.parquet --json").json["sequences"] == 90


def test_a_drive_is_neither_a_scheme_nor_a_path_with_a_name(monkeypatch):
    monkeypatch.setattr(os.path, "splitdrive", ntpath.splitdrive)
    assert not uris.is_remote("C://data/a.parquet")
    assert uris.on_disk("file:///C:/data/a.parquet") == "C:/data/a.parquet"
    assert sources._readings(r"C:\data\a.parquet") == [(r"C:\data\a.parquet", None)]
    assert sources._readings(r"C:\data\a.parquet:gold")[1:] == [(r"C:\data\a.parquet", "gold")]


def test_a_glob_may_have_backslashes_where_those_part_folders(table, monkeypatch):
    expected = sources.Finder().find("shards/part-1*.parquet").shards
    monkeypatch.setattr(os, "sep", ntpath.sep)
    assert sources.Finder().find(r"shards\part-1*.parquet:gold").shards == expected


@pytest.mark.parametrize("start", ["file:/", "file://localhost/"])
def test_a_file_uri_may_have_one_slash_or_name_this_machine(cli, tmp_path, start):
    (tmp_path / "a b.conll").write_text("Ann B-X B-X\n")
    uri = (tmp_path / "a b.conll").as_uri().replace("file:///", start)
    assert cli(f"chunk-eval {uri}:2 {uri}:3 --json").json["correct"] == 1
