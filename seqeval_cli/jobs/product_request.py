"""What einsum and multi-dot are asked, and whether it can be done a batch of tokens at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from seqeval_cli.errors import Trouble
from seqeval_cli.files.sources import Source
from seqeval_cli.jobs.inputs import Reading
from seqeval_cli.jobs.operands import Factor
from seqeval_cli.jobs.settings import Settings
from seqeval_cli.tensors.operands import Operand, require_few_operands
from seqeval_cli.tensors.products import Product

Planner = Callable[[Sequence[Operand]], Product]


@dataclass(frozen=True)
class ProductRequest:
    sources: Sequence[Source]
    dtype: str | None = None
    column: str = "result"
    explain: bool = False
    reading: Reading = field(default_factory=Reading)

    @cached_property
    def factors(self) -> list[Factor]:
        require_few_operands(len(self.sources))
        return [Factor(f"operand {number}", one, self.reading.options) for number, one in enumerate(self.sources)]

    def owner(self, product: Product) -> int | None:
        """The operand whose sequences the result has, if it has any."""
        cut = bool(self.reading.lod or self.reading.lengths)
        owners = (number for number in product.leading if self.factors[number].has_sequences or (cut and not number))
        return next(owners, None)

    def streams(self, product: Product) -> bool:
        factors = [self.factors[number] for number in product.leading]
        in_step = all(one.has_sequences or (not one.source.is_table and one.source.values is None) for one in factors)
        return self.owner(product) is not None and product.by_rows and in_step and product.plan.shape[0] > 1

    def guessed(self, planner: Planner, settings: Settings) -> list[Operand] | None:
        """Operands for a plan that streams, without a pass over long columns only to count their tokens."""
        factors = self.factors
        if not any(factor.is_long for factor in factors):
            return None
        guesses = {number: factor.guessed(settings) for number, factor in enumerate(factors) if factor.has_sequences}
        tokens = max(guess.shape[0] for guess in guesses.values())
        guesses = {number: replace(guess, shape=(tokens, *guess.shape[1:])) for number, guess in guesses.items()}
        operands = [guesses.get(number) or factor.operand for number, factor in enumerate(factors)]
        try:
            product = planner(operands)
        except Trouble:  # the true shapes may fit, and otherwise make the true message
            return None
        return operands if product.leading == list(guesses) and self.streams(product) else None
