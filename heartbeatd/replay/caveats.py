"""Lists the caveats that apply to a backtest's figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from heartbeatd.base.text import counted, one_line, span
from heartbeatd.config.model import Config
from heartbeatd.config.tables import Agent
from heartbeatd.replay.oracle import WAKE_TOKENS
from heartbeatd.replay.polls import Poll
from heartbeatd.replay.scores import MAX_GAP, Result


def caveats(config: Config, polls: Sequence[Poll], result: Result, *, live: bool) -> Iterator[str]:
    sources = list({poll.source.name: poll.source for poll in polls}.values())
    seats = [config.seats[source.seat] for source in sources]
    if len(sources) == 1:
        source = sources[0]
        name = f"source {source.name}" if source.name in config.sources else "a source with the default keys"
        pace = f'at "{source.keys.cron}"' if source.keys.cron else f"every {span(source.keys.every)}"
        yield f"Replayed as {name}, polled {pace}."
    named = (arrival.source for poll in polls for arrival in poll.arrivals if arrival.source)
    if strangers := Counter(name for name in named if name not in config.sources):
        names = ", ".join(one_line(name, 40) for name, _ in strangers.most_common(5))
        yield f"{counted(strangers.total(), 'item')} named an unknown source ({names}); see --source."
    if skipping := [source.name for source in sources if not source.keys.agent]:
        yield f"The other rows pay a model for {', '.join(skipping[:5])} too, though it has agent = false."
    if any(later.at - earlier.at > MAX_GAP for earlier, later in pairwise(polls)):
        yield f"A gap of over {span(MAX_GAP)} between items, perhaps a wrong date, counts as one day."
    if not result.labelled:
        yield "No item has a label, so misses are unknown."
    elif result.labelled < result.items:
        yield f"Misses are known only among the {counted(result.labelled, 'item')} with a label."
    if not live and result.calls:
        stored = any(arrival.triage_said for poll in polls for arrival in poll.arrivals)
        basis = (
            "stored verdicts" if stored else "labels" if result.labelled else "the built-in triage's verdicts"
        )
        yield f"No model was called: {basis} stood for theirs, and tokens and the cache were simulated."
    if any(not seat.agent.traits.is_called for seat in seats):
        yield f"With no agent set, a wake is a plain delivery; the other rows assume {Agent.claude_model}."
    if live and any(seat.agent.traits.can_act for seat in seats):
        yield "An agent that can act is never called in a replay: labels stood for its verdicts."
    if result.unpriced_calls:
        yield f"{counted(result.unpriced_calls, 'call')} had no known price; give the model one in [prices]."
    if result.bypassed:
        yield (
            f"{counted(result.bypassed, 'item')} went out plain, past the budget or after a bad answer; "
            "the other rows have no budget."
        )
    yield (
        "The reference gate has the same verdicts, audits 5% of its other polls and caches nothing. "
        "The ungated agent is called at each poll that finds something. "
        f"Both pay for {WAKE_TOKENS} tokens of answer, even to dismiss an item."
    )
