import json

import pytest
from files.corpus import NAMES

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.tag_names import read_tag_names

BY_ID = dict(reversed(list(enumerate(NAMES))))
FORMS = {
    "tags.txt": "\n".join(NAMES),
    "windows.txt": "\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n",
    "tag.dict": "".join(f"{number}\t{name}\n" for number, name in BY_ID.items()),
    "list.json": json.dumps(NAMES),
    "config.json": json.dumps({"hidden_size": 768, "id2label": BY_ID}),
    "label2id.json": json.dumps({name: number for number, name in BY_ID.items()}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_file(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    assert read_tag_names(str(tmp_path / name)) == tuple(NAMES)


def test_names_may_be_given_in_place():
    assert read_tag_names(", ".join(NAMES)) == tuple(NAMES)
    assert read_tag_names(",".join(f"B-TYPE{number}" for number in range(500)))[-1] == "B-TYPE499"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("label\nO\nB-PER\n", "line 1"),
        ("# the tags\nO\nB-PER\n", "line 1"),
        ("O\nB-PER\nO\n", "more than once"),
        ('{"id2label": {"0": "O", "2": "B-PER"}}', "none for id 1"),
        ('{"hidden_size": 768, "model_type": "bert"}', "id2label"),
        ("", "no tag names"),
    ],
)
def test_whatever_would_shift_the_ids_is_refused(tmp_path, content, words):
    (tmp_path / "tags").write_text(content)
    with pytest.raises(InputError, match=words):
        read_tag_names(str(tmp_path / "tags"))


def test_a_missing_file_is_not_taken_for_a_name():
    with pytest.raises(InputError, match="no such file"):
        read_tag_names("tags.txt")
