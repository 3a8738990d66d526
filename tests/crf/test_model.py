"""Each layout of the transitions gives the model that its framework means."""

import numpy as np
import pytest

from seqeval_cli.crf.model import build_model
from seqeval_cli.errors import InputError

SQUARE = np.arange(9.0).reshape(3, 3)
NO = -np.inf


def parts(model):
    return model.start.tolist(), model.end.tolist(), model.transitions.tolist()


def test_paddle_puts_start_and_end_above_the_steps():
    assert parts(build_model(np.arange(8).reshape(4, 2), 2)) == ([0, 1], [2, 3], [[4, 5], [6, 7]])


def test_to_from_is_transposed_and_takes_its_edges_separately():
    model = build_model(SQUARE, 3, layout="to-from", end=np.array([[1, 2, 3]]))
    assert parts(model) == ([0, 0, 0], [1, 2, 3], [[0, 3, 6], [1, 4, 7], [2, 5, 8]])


def test_paddle_viterbi_keeps_its_edges_in_the_last_rows():
    assert parts(build_model(SQUARE, 3, layout="paddle-viterbi")) == ([6, 7, 8], [3, 4, 5], SQUARE.tolist())


def test_flair_never_uses_its_markers():
    model = build_model(SQUARE, 3, layout="flair", names=("<STOP>", "O", "<START>"))
    assert parts(model) == ([NO, 5, NO], [NO, 1, NO], [[NO, NO, NO], [NO, 4, NO], [NO, NO, NO]])


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.zeros((4, 3)), {}, r"are \[4, 3\], but the emissions have 3 tags"),
        (np.zeros((5, 3)), {"layout": "to-from"}, "for a square matrix"),
        (np.zeros((5, 3)), {"start": np.zeros(3)}, "hold start and end scores already"),
        (SQUARE, {"start": np.zeros(2)}, r"start scores are \[2\]"),
        (SQUARE, {"layout": "flair"}, "needs 3 tag names"),
        (np.where(SQUARE == 5, np.nan, 0), {}, r"at \[1, 2\] is nan"),
        (SQUARE > 0, {}, "of type bool"),
        (None, {"layout": "flair"}, "there is none"),
    ],
)
def test_weights_that_do_not_fit_are_refused(matrix, options, message):
    with pytest.raises(InputError, match=message):
        build_model(matrix, 3, **options)
