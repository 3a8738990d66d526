"""The chunks of a caller's own scheme: a subclass of a scheme, or of `Token`, that has rules of its own."""

import numpy as np

from seqeval_cli.sequences import Array, Sequences, Spans, owners


def chunks_by_rules(tags: Sequences, scheme: type, suffix: bool) -> Spans:
    """Find the chunks that a scheme's `is_start`, `is_inside` and `is_end` allow. Each pair of tags is asked once.

    In a run of tags that continue each other, a chunk reaches from the first that may start one to the run's end.
    """
    names = (*(tags.names or ()), "O")
    outside = len(names) - 1
    ids = np.insert(tags.values.astype(np.int64), tags.offsets[1:], outside)  # an O closes each sequence
    tokens = {one: scheme(names[one], suffix=suffix) for one in {outside, *np.unique(ids).tolist()}}
    for token in tokens.values():
        token.is_valid()
    pairs, pair_at = np.unique(np.append(outside, ids)[:-1] * len(names) + ids, return_inverse=True)
    neighbours = [[tokens[one] for one in divmod(pair, len(names))] for pair in pairs.tolist()]

    def asked(question: str) -> Array:
        return np.array([getattr(token, question)(before) for before, token in neighbours], bool)[pair_at]

    added, bounds = ids == outside, tags.offsets + np.arange(len(tags) + 1)
    run_starts = np.flatnonzero(~asked("is_inside") | added)
    candidates = np.flatnonzero(asked("is_start") & ~added)
    ends, first = np.unique(run_starts[run_starts.searchsorted(candidates, side="right")], return_index=True)
    closed = asked("is_end")[ends]
    starts, ends = candidates[first][closed], ends[closed]
    types = tuple(sorted({token.tag for token in tokens.values()}))
    codes = np.array([types.index(tokens[one].tag) if one in tokens else 0 for one in range(len(names))])
    shift = owners(bounds, starts)
    return Spans.of(types, start=starts - shift, end=ends - shift, type=codes[ids[starts]])
