"""Running a batch on a device's kernels: the fast ones first, then the exact ones for the sequences left inexact."""

from seqeval_cli.crf.kernels.problem import Problem, Run, path_limit, require_known_tags, require_scores
from seqeval_cli.crf.kernels.simd import SimdLauncher, instruction_sets
from seqeval_cli.devices import Device
from seqeval_cli.errors import option, warn
from seqeval_cli.sequences import Indices


def solve(problem: Problem, device: Device) -> None:
    """Fill in the batch's results."""
    order = problem.longest_first()
    if not len(order):
        return
    if device.kind == "cuda":
        from seqeval_cli.crf.kernels import cuda

        with cuda.kernels(problem, device) as run:
            _run_stages(problem, order, run)
    elif device.kind == "cpu" and (sets := instruction_sets()):
        _run_stages(problem, order, SimdLauncher(problem, sets[0]).run)
    else:
        from seqeval_cli.crf.kernels import reference

        with reference.kernels(problem) as run:
            _run_stages(problem, order, run)


def _run_stages(problem: Problem, order: Indices, run: Run) -> None:
    for stage in problem.stages:
        inexact = run(stage, False, order)
        if len(inexact):  # bad input is always marked inexact, so good input is never scanned
            require_scores(problem)
            if problem.path_scores is None:
                require_known_tags(problem.tags, problem)
            run(stage, True, inexact)


def kernel_name(device: Device) -> str:
    if device.kind != "cpu":
        return device.kind
    if instruction_sets():
        return instruction_sets()[0].name
    warn(
        "The CRF kernels were not compiled, so this runs on NumPy, several times slower. "
        f"Install again with a C++ compiler, or give {option('device', 'numpy')} to accept it."
    )
    return "numpy"


def working_bytes(tokens: int, tag_count: int, itemsize: int, *, backward: bool, top_k: int) -> int:
    """An upper estimate of the memory that a batch needs on any kernel, beside its emissions and the model."""
    ranks = path_limit(max(top_k, 1), tag_count, tokens)
    rows = tokens * (tag_count + 16) * (40 + 2 * itemsize if backward else 16 + itemsize)
    return rows + ranks * (48 * tokens + 32 * tag_count) + 64 * tokens
