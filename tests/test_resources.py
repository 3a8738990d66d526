import threading

import pytest

from seqeval_cli.resources import on_threads


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_come_in_order_and_only_a_few_items_ahead(threads):
    taken = []
    items = (taken.append(number) or number for number in range(300))
    for number, square in enumerate(on_threads(lambda item: item * item, items, threads)):
        assert square == number * number and len(taken) <= number + threads + 1
    assert number == 299


def test_an_item_is_used_on_the_thread_that_read_it():
    readers = (threading.get_ident() for _ in range(50))
    assert list(on_threads(lambda reader: reader == threading.get_ident(), readers, 3)) == [True] * 50


def test_the_first_failure_is_raised_as_on_one_thread():
    def items():
        yield from (1, 0)
        raise OSError

    results = on_threads(lambda item: 1 / item, items(), 4)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
    with pytest.raises(OSError):
        list(on_threads(str, items(), 4))
