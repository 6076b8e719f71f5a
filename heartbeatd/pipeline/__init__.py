"""The scheduler, and one module for each stage that an item passes through.

    poll      asks a source what changed (`pushes` receives what a source is sent)
    ingest    drops duplicates and echoes, applies the rules and the owner's `steering`, and queues the rest
    triage    has the built-in triage or a small model judge what no rule decided
    screen    optionally has the reviewer read what woke, before an agent that can act does
    batch     groups the items that woke, and decides when each group is due
    agent     sends a batch to the agent, retries it, and stores the outcome
    review    has the reviewer read what slept, so that triage can delay an item but not drop it
    deliver   sends the outbox to each notification URL, and retries it
    buttons   acts on the buttons that the owner presses in a notification

`wiring` connects the stages to the `scheduler`, `runtime` holds what they share, and `outcomes` stores how an
item ends. The other modules are jobs that run beside these stages. docs/architecture.md has the whole map.
"""
