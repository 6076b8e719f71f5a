"""The scheduler, and one module for each stage that an item passes through.

    poll      asks a source what changed (`pushes` receives what a source is sent)
    ingest    drops duplicates and echoes, applies the rules and the owner's `steering`, and queues the rest
    triage    has the built-in triage or a small model judge what no rule decided; rule hits skip it
    screen    optionally has the reviewer read what woke, before an agent that can act does
    batch     groups the items that woke, and decides when each group is due
    agent     sends a batch to the agent, with its `memory` of what was told, and retries or bypasses it
    review    has the reviewer read what slept, so that triage can delay an item but not drop it
    deliver   sends the outbox to each notification URL; `DeliverStage.run` retries a message

Each stage is a job of the `scheduler`, except ingest, which poll calls. `wiring` connects them, and `runtime`
holds what they share. `outcomes` fills the outbox as items end. `digest` (with `briefing`), `all_clears` and
`health` also post to it, and `buttons` acts on what the owner presses.

The other modules support the stages:

    source, places      hold an open adapter, and match a source to its stored cursor
    poll_buffer         lets quiet polls share one write
    checks              makes one message of an outage that several uptime checks share
    deadlines, watches  find a missed `expect_by`, and end each watch at its deadline
    unanswered          raises a question that the owner has not answered
    follow_ups          asks a source what came of an item
    orphans             finishes the work of a source or seat that has left the config
    keep_warm           pings the prompt cache
    periodic            prunes, indexes, and fetches `ping_url`

docs/architecture.md has the promises and a glossary.
"""
