"""Signs that inputs do not belong together: other ids, other texts or other tokens."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, option, warn, worded
from seqeval_cli.files.pieces import ORDER, Piece
from seqeval_cli.inputs.batch import OTHER_IDS, Batch, Evidence
from seqeval_cli.inputs.plan import Plan, is_shard
from seqeval_cli.records import plain
from seqeval_cli.sequences import Array, Indices, offsets_of, owners, runs, shared_start

if TYPE_CHECKING:
    import pyarrow as pa

_TOKENS = "tokens of "  # with a role, the name of the evidence


def require_fields(batch: Batch) -> None:
    """Check that the columns of --id and --by are there, and that the ids agree."""
    for role, name in batch.plan.fields.items():
        if not batch.holding(role) and not is_shard(role, name):
            raise InputError(f"{option(role)} names the column {name!r}, which no input has.")
    pieces = batch.holding("id")
    for piece in pieces[1:]:
        ours, theirs = pieces[0].fields["id"], piece.fields["id"]
        if len(differing := _differing(ours, theirs, nulls_differ=True)):
            sequence = int(differing[0])
            message = (
                f"its id is {plain(ours[sequence])!r}, but {plain(theirs[sequence])!r} in {piece.place(sequence)[0]}."
            )
            hint = (
                f"To pair the rows by id, give {option('join', True)}."
                if batch.plan.inputs.spans
                else "Sort the inputs alike."
            )
            raise InputError(message, hint, role=_role(pieces[0]), sequence=sequence)


def compare_order(batch: Batch) -> None:
    """Note where the `id` columns differ. The same ids in another order leave a balance of 0 in the end."""
    if len(pieces := batch.gold_first(ORDER)) < 2 or "ids" in accepted_doubts():
        return
    own, ours = pieces[0], pieces[0].fields[ORDER]
    for piece in pieces[1:]:
        if len(differing := _differing(ours, theirs := piece.fields[ORDER])):
            at = int(differing[0])
            example = f"{_row(own, at)} has the id {plain(ours[at])!r}, and {_row(piece, at)} has {plain(theirs[at])!r}"
            balance = _hash_sum(ours.take(differing)) - _hash_sum(theirs.take(differing))
            batch.evidence[OTHER_IDS + _role(piece)] = Evidence({"balance": balance}, example)


def judge_order(evidence: Mapping[str, Evidence], plan: Plan) -> None:
    for found in _of_each_role(evidence, OTHER_IDS):
        if not found.counts["balance"]:
            name = next(one.name for stream in plan.streams for one in stream.wanted if one.role == ORDER)
            joining = f"To pair them by id, give {option('id', name)} {option('join', True)}."
            finding = f"Rows are paired by their order, but have the same ids in another order: {found.example}."
            doubt("ids", finding, joining if plan.inputs.spans else "Sort the inputs alike.")


def _hash_sum(ids: pa.Array) -> int:
    """Sum a hash of each id, which gives the same for any order and any batches."""
    import pyarrow as pa

    _, edges, data = ids.cast(pa.large_string()).buffers()
    offsets = np.frombuffer(edges, np.int64, len(ids) + 1)
    places = runs(np.zeros(len(ids), np.int64), offsets)
    terms = _mixed((places << 8 | np.frombuffer(data, np.uint8, len(places))).view(np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
    hashes = _mixed(np.diff(sums[offsets]))
    return (int((hashes >> 32).sum()) << 32) + int((hashes & 0xFFFFFFFF).sum())


def _mixed(numbers: Array) -> Array:
    """Scramble 64-bit numbers, as SplitMix64 does."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ numbers >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(numbers ^ numbers >> 31)


def require_same_text(batch: Batch) -> None:
    """Stop at the first sequence whose texts differ in more than case, the kind of white space and that at the end."""
    if len(pieces := batch.gold_first("text")) < 2 or "text" in accepted_doubts():
        return
    found = [(*difference, piece) for piece in pieces[1:] if (difference := _other_text(pieces, piece))]
    if not found:
        return
    at, own, piece = min(found, key=lambda one: one[0])
    one, other = (each.fields["text"][at].as_py() for each in (own, piece))
    start = max(0, shared_start(one, other) - 20)
    finding = f"the text has {other[start : start + 60]!r}, but {one[start : start + 60]!r} in {own.place(at)[0]}."
    cure = "Are the inputs of one corpus, and in one order?"
    if "".join(one.split()) == "".join(other.split()):
        cure = "Only the amount of white space differs, which moves offsets: give both inputs one text."
    doubt("text", finding, cure, role=_role(piece), sequence=at)


def _other_text(pieces: list[Piece], piece: Piece) -> tuple[int, Piece] | None:
    """Find the first sequence to which an earlier input gives another text, and that input."""
    theirs, found = piece.fields["text"], []
    for own in pieces[: pieces.index(piece)]:
        ours = own.fields["text"]
        if len(rows := _differing(ours, theirs)):
            import pyarrow.compute as pc

            trimmed = (pc.utf8_rtrim_whitespace(one.take(rows)) for one in (ours, theirs))
            spaced = (pc.replace_substring_regex(one, r"[\t-\r\x1c-\x1f\x85\p{Z}]", " ") for one in trimmed)
            found += [(int(at), own) for at in rows[_differing_but_for_case(*spaced)][:1]]
    return min(found, key=lambda one: one[0], default=None)


def compare_tokens(batch: Batch) -> None:
    """Count the tokens that differ, in the sequences where two inputs have as many."""
    if len(pieces := batch.gold_first("tokens")) < 2 or batch.plan.inputs.own_tokens or "text" in accepted_doubts():
        return
    own = pieces[0]
    ours, our_offsets = _flat(batch.kept_of(own, own.fields["tokens"]))
    for piece in pieces[1:]:
        theirs, their_offsets = _flat(batch.kept_of(piece, piece.fields["tokens"]))
        paired, offsets = (ours, theirs), our_offsets
        if not np.array_equal(our_offsets, their_offsets):
            lengths = np.diff(our_offsets)
            offsets = offsets_of(np.where(lengths == np.diff(their_offsets), lengths, 0))
            paired = ours.take(runs(our_offsets[:-1], offsets)), theirs.take(runs(their_offsets[:-1], offsets))
        differing, example = _differing_but_for_case(*paired), ""
        if len(differing):
            at, (one, other) = int(owners(offsets, differing[:1])[0]), (each[differing[0]].as_py() for each in paired)
            example = (
                f"{_row(own, at)}, token {differing[0] - offsets[at]} is {one!r}, but {other!r} in {_row(piece, at)}"
            )
        tokens = len(ours) if piece.absent is None else int(np.diff(our_offsets)[~piece.absent].sum())
        batch.evidence[_TOKENS + _role(piece)] = Evidence({"tokens": tokens, "differing": len(differing)}, example)


def judge_tokens(evidence: Mapping[str, Evidence]) -> None:
    for found in _of_each_role(evidence, _TOKENS):
        differing, tokens = found.counts["differing"], found.counts["tokens"]
        finding = f"The token text differs for {differing:,} of {tokens:,} tokens: {found.example}."
        if 2 * differing > tokens:
            joining = f" If rows have ids, {option('id', 'COLUMN')} {option('join', True)} pairs them."
            doubt("text", finding, "Are the inputs of one corpus, and in one order?" + worded(files=joining))
        elif differing:
            warn(finding)


def _of_each_role(evidence: Mapping[str, Evidence], prefix: str) -> Iterable[Evidence]:
    return (evidence[name] for name in sorted(evidence, reverse=True) if name.startswith(prefix))


def _role(piece: Piece) -> str:
    return next(iter(piece.tokens or piece.spans or piece.fields))


def _row(piece: Piece, index: int) -> str:
    label, row = piece.place(index)
    return f"{label}, sequence {row}"


def _flat(lists: pa.Array) -> tuple[pa.Array, Indices]:
    from seqeval_cli.files.formats.columns import unnest

    return unnest(lists)


def _differing(ours: pa.Array, theirs: pa.Array, *, nulls_differ: bool = False) -> Indices:
    if ours.equals(theirs):
        return np.zeros(0, np.int64)
    import pyarrow as pa
    import pyarrow.compute as pc

    ours, theirs = ours.cast(pa.large_string()), theirs.cast(pa.large_string())  # 7 and "7" are one id
    differs = pc.coalesce(
        pc.not_equal(ours, theirs), pc.xor(ours.is_null(), theirs.is_null()) if nulls_differ else False
    )
    return np.flatnonzero(differs.to_numpy(zero_copy_only=False))


def _differing_but_for_case(ours: pa.Array, theirs: pa.Array) -> Indices:
    if not len(found := _differing(ours, theirs)):
        return found
    import pyarrow.compute as pc

    def folded(strings: pa.Array) -> pa.Array:
        # Arrow maps one letter to one, where Python spells out the capital of ß and the small letter of İ.
        lower = pc.utf8_lower(pc.utf8_upper(strings.take(found)))
        return pc.replace_substring(pc.replace_substring(lower, "ß", "ss"), "i\u0307", "i")

    return found[_differing(folded(ours), folded(theirs))]
