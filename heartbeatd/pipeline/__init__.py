"""The scheduler, and one module for each stage that an item passes through.

    poll      asks a source what changed
    ingest    drops duplicates and echoes, applies the rules and the owner's `steering`, and queues the rest
    triage    has the built-in triage or a small model judge what no rule decided; rule hits skip it
    screen    optionally has the reviewer read what woke, before an agent that can act does
    batch     groups the items that woke, and decides when each group is due
    agent     sends a batch to the agent, with its `memory` of what was told, and retries or bypasses it
    review    has the reviewer read what slept, so that triage can delay an item but not drop it
    deliver   sends the outbox to each notification URL; `DeliverStage.run` retries a message

Each stage is a job of the `scheduler`, except ingest, which poll calls. `wiring` connects them, and `runtime`
holds what they share. `outcomes` fills the outbox as items end, and `health` reports what is failing.

`sources` holds what the poll stage needs, and `jobs` what runs beside the stages, such as the digest.
docs/architecture.md has the whole map, the promises and a glossary.
"""
