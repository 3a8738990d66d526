"""What only a real GPU shows: copies in many pieces, streams side by side, and memory running out."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from crf_cases import assert_close, draw_case

from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device, open_device
from seqeval_cli.errors import InputError

WANTED = {"marginals": True, "grad_transitions": True}


@pytest.fixture(scope="module")
def gpu():
    try:
        return open_device("cuda")
    except InputError as error:
        pytest.skip(str(error))


def large_case(seed, kind="plain"):
    return draw_case(kind, 37, np.random.default_rng(seed).integers(0, 40, 3000 + 500 * seed), "float32", seed)


def test_large_batches_on_several_threads_give_the_cpus_answers(gpu):
    cases = [large_case(seed, "spread 25" if seed == 0 else "plain") for seed in range(6)]

    def answers(case, device=gpu):
        return score(*case, device, **WANTED), decode(*case[:2], device, top_k=2)

    with ThreadPoolExecutor(3) as pool:
        for case, (scores, decoded) in zip(cases, pool.map(answers, cases), strict=True):
            want_scores, want_decoded = answers(case, Device("cpu"))
            assert np.array_equal(decoded.paths.values, want_decoded.paths.values)
            assert_close(scores.log_likelihood, want_scores.log_likelihood, "float32")
            assert_close(scores.marginals, want_scores.marginals, "float32")
            assert_close(scores.grad_transitions, want_scores.grad_transitions, "float32", scale=100)


def test_sums_repeat_exactly(gpu):
    first, second = (score(*large_case(1), gpu, **WANTED) for _ in range(2))
    assert np.array_equal(first.grad_transitions, second.grad_transitions)
    assert np.array_equal(first.log_likelihood, second.log_likelihood)


def test_running_out_of_memory_is_trouble_and_leaves_the_gpu_usable(gpu):
    case, pool = large_case(1), gpu.arrays.cuda.MemoryPool()
    pool.set_limit(1 << 20)
    with gpu.arrays.cuda.using_allocator(pool.malloc), pytest.raises(InputError, match="cuda:0 is out of memory"):
        score(*case, gpu)
    assert_close(score(*case, gpu).log_likelihood, score(*case, Device("cpu")).log_likelihood, "float32")
