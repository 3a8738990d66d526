"""Where chunks lie in their text. Tags and spans, in tokens or in characters, are put on one axis."""

from seqeval_cli.chunks.bad_offsets import Doubts
from seqeval_cli.chunks.text.characters import comparable
from seqeval_cli.chunks.text.frame import Frame, Placed
from seqeval_cli.chunks.text.placing import Tagged, frame_of, unit_name
from seqeval_cli.chunks.text.tokens import Text

__all__ = ["Doubts", "Frame", "Placed", "Tagged", "Text", "comparable", "frame_of", "unit_name"]
