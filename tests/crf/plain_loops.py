"""The textbook recursions for one sequence, in log space and float64: for cases with too many paths to list."""

import numpy as np
from numpy import logaddexp


def steps_of(model):
    return np.zeros((model.tag_count,) * 2) if model.transitions is None else model.transitions


def path_score(model, emissions, path):
    emitted = emissions[range(len(path)), path].sum(dtype=np.float64)
    return model.start[path[0]] + emitted + steps_of(model)[path[:-1], path[1:]].sum() + model.end[path[-1]]


def best_scores(model, emissions, count):
    """Of the `count` best paths, by keeping that many for each tag."""
    best = (model.start + emissions[0])[None]
    for row in emissions[1:]:
        ways = (best[:, :, None] + steps_of(model)).reshape(-1, model.tag_count)
        best = -np.sort(-ways, axis=0)[:count] + row
    return -np.sort(-(best + model.end).ravel())[:count]


def posterior(model, emissions):
    """log Z, the marginals, and the expected counts of [start, end, transitions]."""
    steps, (alpha, beta) = steps_of(model), np.empty((2, *emissions.shape))
    alpha[0], beta[-1] = model.start + emissions[0], model.end
    for t in range(1, len(emissions)):
        alpha[t] = logaddexp.reduce(alpha[t - 1, :, None] + steps, axis=0) + emissions[t]
        beta[-1 - t] = logaddexp.reduce(steps + (emissions[-t] + beta[-t]), axis=1)
    log_partition = logaddexp.reduce(alpha[-1] + model.end)
    marginals, pairs = np.exp(alpha + beta - log_partition), np.zeros_like(steps)
    for t in range(1, len(emissions)):
        pairs += np.exp(alpha[t - 1, :, None] + steps + (emissions[t] + beta[t]) - log_partition)
    return log_partition, marginals, np.vstack([marginals[0], marginals[-1], pairs])


def counts_of(path, tag_count):
    counts = np.zeros((tag_count + 2, tag_count))
    counts[0, path[0]] = counts[1, path[-1]] = 1
    np.add.at(counts, (path[:-1] + 2, path[1:]), 1)
    return counts
