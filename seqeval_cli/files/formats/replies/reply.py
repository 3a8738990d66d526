"""What holds for a reply in every form: where its answer starts, and when it is too large to be read."""

MAX_LENGTH = 1_000_000  # characters
MAX_DEPTH = 64  # brackets or marks inside each other


class Unparsed(Exception):
    """A reply cannot be read. The message says why, and completes "The reply ..."."""


def too_deep() -> Unparsed:
    return Unparsed(f"is nested over {MAX_DEPTH} deep")


def answer_of(reply: str | None) -> str:
    """Return what follows the model's reasoning."""
    if reply is None:
        raise Unparsed("is null")
    if len(reply) > MAX_LENGTH:
        raise Unparsed(f"has over {MAX_LENGTH:,} characters")
    if "think>" not in reply:
        return reply
    answer = reply.rpartition("</think>")[2]
    if "<think>" in answer:
        raise Unparsed("has a <think> that never closes")
    return answer
