"""A model's prices as plain numbers, for sums on paper. Reading one needs no price library."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from heartbeatd.llm.prices import Prices

MILLION = 1_000_000


class Tariff(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float

    def cold(self, prompt_tokens: float, output_tokens: float = 0) -> float:
        """Dollars, with no cache."""
        return (prompt_tokens * self.input + output_tokens * self.output) / MILLION


def tariff(prices: "Prices", model: str, prompt_tokens: float = 1) -> Tariff | None:
    """What holds for a prompt of that length, or None if the model is unpriced."""
    from heartbeatd.llm.backend import Usage

    size = max(round(prompt_tokens), 1)
    if (prompt := prices.cost(model, Usage(input=size))) is None:
        return None
    rates = {
        kind: (prices.cost(model, Usage(**{kind: size})) or 0) / size * MILLION
        for kind in Tariff._fields
        if kind != "output"
    }
    rates["output"] = (prices.cost(model, Usage(input=size, output=MILLION)) or 0) - prompt
    return Tariff(**{kind: round(rate, 9) for kind, rate in rates.items()})
