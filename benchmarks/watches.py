"""Times ingest behind 100 open watches that match nothing, beside a baseline with none.

python -m benchmarks.watches
"""

import logging
import time
from random import Random
from statistics import median

import anyio
import structlog

from benchmarks.quieting import daemon, feed
from heartbeatd import actions
from heartbeatd.domain import Item

START = 1_800_000_000
ITEMS, RUNS = 500, 5
WATCHES = {
    "none": None,
    "100 senders": lambda n: {"sender": f"*@shop{n}.example"},
    "100 pairs of words": lambda n: {"words": f"the invoice{n}"},
}


def items(length: int) -> list[Item]:
    random = Random(0)
    words = ["the", "invoice", *("".join(random.choices("etaoinshrdlucm", k=6)) for _ in range(200))]
    texts = (" ".join(random.choices(words, k=length // 6))[:length] for _ in range(ITEMS))
    return [Item(id=str(n), sender="ana@acme.example", subject="Notes", text=t) for n, t in enumerate(texts)]


async def ms_an_item(name: str, batch: list[Item]) -> float:
    async with daemon(START) as (pipeline, db):
        if conditions := WATCHES[name]:
            for n in range(actions.MAX_WATCHES):
                actions.watch(db, "default", START, **conditions(n))
        started = time.process_time()
        for item in batch:  # each in a poll of its own, so that nothing is shared
            await feed(pipeline, [item])
        return (time.process_time() - started) / len(batch) * 1000


async def measure() -> None:
    print(f"| text | {' | '.join(WATCHES)} |\n{'| --- ' * (len(WATCHES) + 1)}|")
    for length in (500, 5000, 20_000):
        batch = items(length)
        runs = [[await ms_an_item(name, batch) for name in WATCHES] for _ in range(RUNS)]
        cells = (f"{median(times):.2f} ms" for times in zip(*runs, strict=True))
        print(f"| {length:,} characters | {' | '.join(cells)} |")


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    anyio.run(measure)
