"""The database format. Times are Unix seconds, and days are dates in the configured zone."""

APPLICATION_ID = 0x68627464  # "hbtd"

# A released entry is never edited: append another. Its position is the `user_version` it leads to.
MIGRATIONS = (
    """
    -- A row outlives its source, so that a restored source finds its cursor.
    CREATE TABLE sources (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        identity TEXT NOT NULL,
        seat TEXT NOT NULL,
        kind TEXT NOT NULL,
        active INTEGER NOT NULL,
        paused TEXT NOT NULL,
        paused_at REAL,
        first_seen REAL NOT NULL,
        last_success REAL,
        last_item REAL,
        next_poll REAL,
        deadline REAL,
        retry_at REAL,
        UNIQUE (name, identity)
    );
    CREATE TABLE cursors (
        source INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
        cursor BLOB NOT NULL
    );
    -- Digests of item ids. They outlive the items.
    CREATE TABLE seen (
        source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
        digest BLOB NOT NULL,
        PRIMARY KEY (source, digest)
    ) WITHOUT ROWID;

    CREATE TABLE items (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        seat TEXT NOT NULL,
        source TEXT NOT NULL,
        route TEXT NOT NULL,
        seen_at REAL NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('triage', 'wake', 'audit', 'called', 'done')),
        verdict TEXT,
        why TEXT,
        judged_at REAL,
        said_wake INTEGER,
        confidence REAL,
        simple INTEGER NOT NULL DEFAULT 0,
        sample_rate REAL,
        vip INTEGER NOT NULL DEFAULT 0,
        urgent INTEGER NOT NULL,
        held_until REAL NOT NULL DEFAULT 0,
        due_at REAL NOT NULL DEFAULT 0,
        wake INTEGER,
        outcome TEXT,
        note INTEGER,
        key TEXT NOT NULL,
        at REAL,
        sender TEXT NOT NULL,
        sender_name TEXT NOT NULL,
        subject TEXT NOT NULL,
        url TEXT NOT NULL,
        thread TEXT NOT NULL,
        traits TEXT NOT NULL
    );
    CREATE INDEX items_pending ON items (seat, state, due_at) WHERE state != 'done';
    CREATE INDEX items_judged ON items (seat, judged_at);
    -- For browsing. Their condition always holds, and keeps the queue's queries from choosing them.
    CREATE INDEX items_of_seat ON items (seat) WHERE id != 0;
    CREATE INDEX items_of_source ON items (source) WHERE id != 0;
    -- Apart from the items, so that a change of state does not rewrite the text.
    CREATE TABLE bodies (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        text TEXT NOT NULL
    );
    CREATE TABLE steps (
        item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
        at REAL NOT NULL,
        gate TEXT NOT NULL,
        decision TEXT NOT NULL,
        reason TEXT NOT NULL,
        cost_usd REAL
    );
    CREATE INDEX steps_item ON steps (item);
    -- `day` is the one whose tally counts the label.
    CREATE TABLE feedback (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        label TEXT NOT NULL CHECK (label IN ('useful', 'noise', 'missed')),
        day TEXT NOT NULL
    );
    CREATE TABLE questions (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
        asked_at REAL NOT NULL
    );
    CREATE INDEX questions_due ON questions (source, asked_at);
    CREATE TABLE journal (
        seat TEXT NOT NULL,
        source TEXT NOT NULL,
        first_at REAL NOT NULL,
        last_at REAL NOT NULL,
        polls INTEGER NOT NULL,
        decision TEXT NOT NULL,
        numbers TEXT NOT NULL,
        detail TEXT NOT NULL
    );
    CREATE INDEX journal_source ON journal (source);

    -- A batch on its way to the agent. It stays until it is answered, so a retry is the same request.
    CREATE TABLE wakes (
        id INTEGER PRIMARY KEY,
        seat TEXT NOT NULL,
        key TEXT NOT NULL,
        created_at REAL NOT NULL,
        simple INTEGER NOT NULL,
        audit_only INTEGER NOT NULL,
        retry_at REAL NOT NULL DEFAULT 0
    );
    CREATE INDEX wakes_seat ON wakes (seat);
    -- `told` is what the agent last said to the owner about the thread.
    CREATE TABLE threads (
        seat TEXT NOT NULL,
        source TEXT NOT NULL,
        thread TEXT NOT NULL,
        woke_at REAL NOT NULL,
        told_at REAL,
        told TEXT,
        PRIMARY KEY (seat, source, thread)
    ) WITHOUT ROWID;
    -- NULL matches anything.
    CREATE TABLE snoozes (seat TEXT NOT NULL, source TEXT, thread TEXT, sender TEXT, until REAL NOT NULL);

    CREATE TABLE notes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        seat TEXT NOT NULL,
        route TEXT NOT NULL,
        ref TEXT NOT NULL,
        kind TEXT NOT NULL,
        urgent INTEGER NOT NULL,
        created_at REAL NOT NULL,
        done_at REAL,
        content TEXT NOT NULL
    );
    CREATE INDEX notes_pending ON notes (seat, route) WHERE done_at IS NULL;
    CREATE TABLE receipts (
        note INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
        destination TEXT NOT NULL,
        PRIMARY KEY (note, destination)
    ) WITHOUT ROWID;
    -- Written before it is sent, so that its echo is known whenever it comes back.
    CREATE TABLE messages (
        ref TEXT NOT NULL,
        destination TEXT NOT NULL,
        seat TEXT NOT NULL,
        fallback INTEGER NOT NULL,
        created_at REAL NOT NULL,
        sent_at REAL,
        fingerprint TEXT NOT NULL,
        PRIMARY KEY (ref, destination)
    );
    CREATE INDEX messages_sent ON messages (seat, destination, sent_at);

    -- `held_usd` is what the call counts against the budget: its worst case, until it is settled.
    CREATE TABLE calls (
        id INTEGER PRIMARY KEY,
        seat TEXT NOT NULL,
        at REAL NOT NULL,
        role TEXT NOT NULL,
        model TEXT NOT NULL,
        items INTEGER NOT NULL,
        held_usd REAL NOT NULL,
        outcome TEXT,
        cost_usd REAL,
        input INTEGER,
        output INTEGER,
        cache_read INTEGER,
        cache_write_5m INTEGER,
        cache_write_1h INTEGER
    );
    CREATE TABLE spend (
        day TEXT NOT NULL,
        seat TEXT NOT NULL,
        usd REAL NOT NULL,
        calls INTEGER NOT NULL,
        PRIMARY KEY (day, seat)
    ) WITHOUT ROWID;
    CREATE TABLE cache_uses (
        prefix TEXT NOT NULL,
        at REAL NOT NULL,
        ping INTEGER NOT NULL,
        ttl TEXT,
        hit INTEGER
    );
    CREATE INDEX cache_uses_prefix ON cache_uses (prefix, at);
    -- What each source's items came to each day. The day '' holds the sums of all days.
    CREATE TABLE tallies (
        day TEXT NOT NULL,
        seat TEXT NOT NULL,
        source TEXT NOT NULL,
        polls NUMERIC NOT NULL DEFAULT 0,
        empty NUMERIC NOT NULL DEFAULT 0,
        ignore NUMERIC NOT NULL DEFAULT 0,
        rule NUMERIC NOT NULL DEFAULT 0,
        triage NUMERIC NOT NULL DEFAULT 0,
        fail_open NUMERIC NOT NULL DEFAULT 0,
        sleep NUMERIC NOT NULL DEFAULT 0,
        audit NUMERIC NOT NULL DEFAULT 0,
        wakes NUMERIC NOT NULL DEFAULT 0,
        useful_wakes NUMERIC NOT NULL DEFAULT 0,
        notified NUMERIC NOT NULL DEFAULT 0,
        item_tokens NUMERIC NOT NULL DEFAULT 0,
        input_tokens NUMERIC NOT NULL DEFAULT 0,
        output_tokens NUMERIC NOT NULL DEFAULT 0,
        audited NUMERIC NOT NULL DEFAULT 0,
        misses NUMERIC NOT NULL DEFAULT 0,
        gate_audited NUMERIC NOT NULL DEFAULT 0,
        gate_misses NUMERIC NOT NULL DEFAULT 0,
        triage_usd NUMERIC NOT NULL DEFAULT 0,
        agent_usd NUMERIC NOT NULL DEFAULT 0,
        audit_usd NUMERIC NOT NULL DEFAULT 0,
        ping_usd NUMERIC NOT NULL DEFAULT 0,
        unpriced_calls NUMERIC NOT NULL DEFAULT 0,
        marked_useful NUMERIC NOT NULL DEFAULT 0,
        marked_noise NUMERIC NOT NULL DEFAULT 0,
        marked_missed NUMERIC NOT NULL DEFAULT 0,
        PRIMARY KEY (day, seat, source)
    ) WITHOUT ROWID;

    CREATE TABLE troubles (
        seat TEXT NOT NULL,
        subject TEXT NOT NULL,
        message TEXT NOT NULL,
        since REAL NOT NULL,
        failures INTEGER NOT NULL,
        told_at REAL,
        recovered_at REAL,
        PRIMARY KEY (seat, subject)
    ) WITHOUT ROWID;
    -- Small facts as JSON. The daemon's own have the seat ''.
    CREATE TABLE marks (
        seat TEXT NOT NULL,
        name TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (seat, name)
    ) WITHOUT ROWID;

    CREATE TABLE configs (id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, changes TEXT NOT NULL);
    -- A file's content holds from version `since` up to, but not including, version `until`.
    CREATE TABLE config_files (
        path TEXT NOT NULL,
        since INTEGER NOT NULL,
        until INTEGER,
        main INTEGER NOT NULL,
        seats TEXT NOT NULL,
        secrets TEXT NOT NULL,
        raw BLOB NOT NULL
    );
    """,
    """
    -- `QueuedItem` says what these hold.
    ALTER TABLE items ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE items ADD COLUMN always_told INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE items ADD COLUMN keyword INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE items ADD COLUMN review TEXT;
    ALTER TABLE items ADD COLUMN headline INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE items ADD COLUMN screen TEXT;
    ALTER TABLE items ADD COLUMN retries INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE bodies ADD COLUMN match_text TEXT NOT NULL DEFAULT '';
    -- When the item became due for the next digest.
    ALTER TABLE items ADD COLUMN digest_at REAL;

    -- Format 1 gave a VIP's item a `due_at` of 0 and a hand-woken one -1, and put samples in wakes.
    UPDATE items SET always_told = vip OR (urgent AND due_at >= 0),
            keyword = coalesce(why GLOB 'keyword *', 0)
        WHERE state != 'done';
    UPDATE items SET priority = iif(due_at < 0, 4, 3), due_at = seen_at
        WHERE state != 'done' AND state IN ('wake', 'called') AND due_at <= 0;
    UPDATE items SET state = 'audit', wake = NULL, held_until = 0, due_at = judged_at,
            review = iif(verdict = 'gate_sample', 'gate',
                         iif(json_extract(traits, '$.bulk'), 'bulk', 'personal'))
        WHERE state != 'done' AND sample_rate IS NOT NULL;
    DELETE FROM wakes WHERE audit_only;
    ALTER TABLE wakes DROP COLUMN audit_only;
    UPDATE items SET digest_at = judged_at WHERE id IN (
        SELECT id FROM marks JOIN items USING (seat)
        WHERE name = 'digest' AND judged_at >= json_extract(value, '$') AND verdict IN ('sleep', 'audit'));

    DROP INDEX items_pending;
    CREATE INDEX items_pending ON items (seat, state, priority DESC, due_at) WHERE state != 'done';
    CREATE INDEX items_to_review ON items (seat, retries, review, due_at) WHERE state = 'audit';
    CREATE INDEX items_to_screen ON items (seat, screen, due_at) WHERE state = 'wake' AND screen IS NOT NULL;
    CREATE INDEX items_for_digest ON items (seat, digest_at) WHERE digest_at IS NOT NULL;

    -- Of the items that needed the owner: those told at once, those told late, and the sum of their delays.
    ALTER TABLE tallies ADD COLUMN at_once NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN late NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN late_seconds NUMERIC NOT NULL DEFAULT 0;
    -- Parts of `audited` and `misses`: bulk mail that was reviewed as a headline, and in full.
    ALTER TABLE tallies ADD COLUMN headline_audited NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN headline_misses NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN bulk_audited NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN bulk_misses NUMERIC NOT NULL DEFAULT 0;
    -- The longest delay, and the part of `late` that format 1 counted with no delay.
    ALTER TABLE tallies ADD COLUMN longest_delay NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN late_untimed NUMERIC NOT NULL DEFAULT 0;
    UPDATE tallies SET at_once = max(notified - misses, 0), late = misses, late_untimed = misses;
    """,
    """
    ALTER TABLE notes ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
    UPDATE notes SET priority = 2 WHERE urgent AND done_at IS NULL;
    ALTER TABLE notes ADD COLUMN released INTEGER NOT NULL DEFAULT 0;
    -- Why the deliver stage last held it back, for `status` and `why`.
    ALTER TABLE notes ADD COLUMN held_for TEXT;
    ALTER TABLE notes ADD COLUMN held_until REAL;
    -- A row is now one post, and later posts have the refs REF/1 and REF/2. These say which allowance it was
    -- counted against, and when that will be full again.
    ALTER TABLE messages ADD COLUMN allowance TEXT NOT NULL DEFAULT 'ordinary';
    ALTER TABLE messages ADD COLUMN refilled_at REAL NOT NULL DEFAULT 0;

    ALTER TABLE wakes ADD COLUMN ended_runs INTEGER NOT NULL DEFAULT 0;
    -- Items that held one of our messages, with a checksum of what they added to it.
    CREATE TABLE returns (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        wrapper TEXT NOT NULL,
        hops INTEGER NOT NULL,
        looped INTEGER NOT NULL
    );
    -- Earlier fingerprints were sets of words, which cannot tell a reply from an echo.
    UPDATE messages SET fingerprint = '[[], [], false]';

    -- `Listing` says what the first two hold. `backfill_since` is set while the owner's backfill is to start.
    ALTER TABLE sources ADD COLUMN written TEXT NOT NULL DEFAULT '';
    ALTER TABLE sources ADD COLUMN gap_since REAL;
    ALTER TABLE sources ADD COLUMN backfill_since REAL;
    """,
    """
    ALTER TABLE bodies ADD COLUMN quoted TEXT NOT NULL DEFAULT '';
    ALTER TABLE spend ADD COLUMN triage_calls INTEGER NOT NULL DEFAULT 0;
    """,
    """
    ALTER TABLE items ADD COLUMN list_id TEXT NOT NULL DEFAULT '';
    -- `Mute` and `Pattern` say what these hold. A NULL `until` never ends.
    CREATE TABLE mutes (
        id INTEGER PRIMARY KEY,
        seat TEXT NOT NULL,
        kind TEXT NOT NULL,
        pattern TEXT NOT NULL,
        unverified_only INTEGER NOT NULL,
        anchor TEXT NOT NULL,
        until REAL,
        made_by TEXT NOT NULL,
        made_at REAL NOT NULL,
        applied INTEGER NOT NULL DEFAULT 0,  -- to the items that were waiting when it was made
        UNIQUE (seat, kind, pattern, unverified_only)
    );
    CREATE INDEX mutes_anchor ON mutes (seat, anchor);
    CREATE INDEX mutes_new ON mutes (id) WHERE NOT applied;

    -- Each has an FTS5 table, `words_NUMBER`, which `store/search.py` creates and drops.
    CREATE TABLE search_partitions (number INTEGER PRIMARY KEY, indexed_to INTEGER NOT NULL);
    ALTER TABLE notes ADD COLUMN low INTEGER NOT NULL DEFAULT 0;
    -- What each button or link of a notification may do. `items` is a JSON list of ids.
    CREATE TABLE codes (
        code TEXT PRIMARY KEY,
        seat TEXT NOT NULL,
        route TEXT NOT NULL,
        note INTEGER NOT NULL,
        action TEXT NOT NULL,
        items TEXT NOT NULL,
        expires_at REAL NOT NULL,
        used INTEGER NOT NULL DEFAULT 0,
        UNIQUE (note, action, items)
    );
    CREATE TABLE reply_topics (
        server TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        last_id TEXT NOT NULL DEFAULT '',
        refused INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;

    -- A label now outlives its item. `Lesson` says what the new columns hold, and `serial` orders the labels.
    ALTER TABLE feedback RENAME TO old_feedback;
    CREATE TABLE feedback (
        serial INTEGER PRIMARY KEY,
        item INTEGER NOT NULL UNIQUE,
        label TEXT NOT NULL CHECK (label IN ('useful', 'noise', 'missed')),
        day TEXT NOT NULL,
        given_at REAL NOT NULL DEFAULT 0,
        its_seat TEXT NOT NULL DEFAULT '',
        its_source TEXT NOT NULL DEFAULT '',
        its_sender TEXT NOT NULL DEFAULT '',
        its_list TEXT NOT NULL DEFAULT '',
        its_subject TEXT NOT NULL DEFAULT '',
        its_verdict TEXT,
        likeness TEXT
    );
    INSERT INTO feedback
        SELECT id, id, label, day, seen_at, seat, source, casefold(sender), '', subject, verdict,
               iif(json_extract(traits, '$.unverified') OR verdict IS 'gate_sample', NULL,
                   likeness(subject, text, json_extract(traits, '$.bulk'),
                            sender = '' OR sender GLOB 'slack:*'))
        FROM old_feedback CROSS JOIN items ON id = old_feedback.item JOIN bodies ON bodies.item = id;
    DROP TABLE old_feedback;
    CREATE INDEX feedback_of_seat ON feedback (its_seat);
    CREATE INDEX feedback_of_sender ON feedback (its_seat, its_sender, likeness, label);
    CREATE INDEX feedback_of_list ON feedback (its_seat, its_list, likeness, label);

    -- How a finished item ended. `browse.BECAME` adds what is still held, which depends on the outbox.
    ALTER TABLE items ADD COLUMN ending TEXT GENERATED ALWAYS AS (CASE
        WHEN state = 'audit' THEN 'slept'
        WHEN state != 'done' THEN NULL
        WHEN note IS NOT NULL THEN 'told'
        WHEN outcome IN ('muted', 'handed_over', 'dealt_with') THEN outcome
        WHEN verdict = 'ignore' THEN 'ignored'
        WHEN outcome = 'dismissed' AND verdict IN ('rule', 'triage', 'fail_open') THEN 'dismissed'
        ELSE 'slept' END) VIRTUAL;
    CREATE INDEX items_by_ending ON items (ending) WHERE ending IS NOT NULL;
    CREATE INDEX items_of_note ON items (note) WHERE note IS NOT NULL;
    -- `Entry` and `FailureState` say what these hold.
    ALTER TABLE journal ADD COLUMN condition TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN reason TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN item INTEGER;
    ALTER TABLE troubles ADD COLUMN basis TEXT NOT NULL DEFAULT '';
    """,
    """
    -- As in `mutes`. Only the agent's labels end.
    ALTER TABLE snoozes ADD COLUMN made_by TEXT NOT NULL DEFAULT 'owner';
    ALTER TABLE feedback ADD COLUMN made_by TEXT NOT NULL DEFAULT 'owner';
    ALTER TABLE feedback ADD COLUMN until REAL;
    CREATE INDEX feedback_ending ON feedback (until) WHERE until IS NOT NULL;
    CREATE INDEX items_of_thread ON items (seat, source, thread) WHERE thread != '';

    -- `Watch` says what these hold. `ending` is NULL while it is open.
    CREATE TABLE watches (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        seat TEXT NOT NULL,
        until REAL NOT NULL,
        sender TEXT NOT NULL,
        words TEXT NOT NULL,
        thread TEXT NOT NULL,
        thread_item INTEGER,
        source TEXT NOT NULL,
        note TEXT NOT NULL,
        every_time INTEGER NOT NULL,
        or_else INTEGER NOT NULL,
        made_by TEXT NOT NULL,
        made_at REAL NOT NULL,
        matches INTEGER NOT NULL,
        doubtful INTEGER NOT NULL,
        gap TEXT NOT NULL,
        ending TEXT
    );
    CREATE INDEX watches_of_seat ON watches (seat, until);
    CREATE INDEX watches_open ON watches (until, seat) WHERE ending IS NULL;
    -- The watches that woke the item, as a JSON list of `WatchHit`.
    ALTER TABLE items ADD COLUMN watches TEXT;

    -- What came of a told item. `result` is a `FollowUp`'s, `day` is the one whose tally counts it, `asks`
    -- says whether it put a question to the owner, and `look_at` is NULL once nothing more will be asked.
    CREATE TABLE follow_ups (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
        day TEXT NOT NULL,
        told_at REAL NOT NULL,
        asks INTEGER NOT NULL,
        look_at REAL,
        looked_at REAL,
        result TEXT NOT NULL DEFAULT 'unknown'
    );
    CREATE INDEX follow_ups_due ON follow_ups (source, look_at) WHERE look_at NOT NULL;
    CREATE INDEX follow_ups_asking ON follow_ups (source, told_at) WHERE look_at NOT NULL AND asks;
    CREATE TABLE memories (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        seat TEXT NOT NULL,
        route TEXT NOT NULL,
        sender TEXT NOT NULL,
        topic TEXT NOT NULL,
        at REAL NOT NULL,
        message TEXT NOT NULL
    );
    CREATE INDEX memories_of_sender ON memories (seat, route, sender, at);
    CREATE INDEX memories_of_topic ON memories (seat, route, topic, at);
    -- Of the told items: those whose source could tell what came of them, those acted on, the sum of their
    -- delays, and those left for a day. `unsent` is the part of `dealt_with` that had counted as told,
    -- and `unsent_late` the part of that which had counted as late.
    ALTER TABLE tallies ADD COLUMN followed NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN acted NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN acted_seconds NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN unacted NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN dealt_with NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN unsent NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN unsent_late NUMERIC NOT NULL DEFAULT 0;
    ALTER TABLE tallies ADD COLUMN unsent_late_seconds NUMERIC NOT NULL DEFAULT 0;
    """,
    """
    ALTER TABLE items ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX items_direct ON items (seat) WHERE direct AND state = 'wake';
    -- When the problem that the item reports ended.
    ALTER TABLE items ADD COLUMN cleared_at REAL;
    ALTER TABLE threads ADD COLUMN cleared_at REAL;
    -- `all_clear` holds its words as JSON once the problem has ended, and `note` the note that has them.
    CREATE TABLE problems (
        item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
        name TEXT NOT NULL,
        all_clear TEXT,
        note INTEGER
    );
    CREATE INDEX problems_named ON problems (source, name);
    CREATE INDEX problems_cleared ON problems (source, name) WHERE all_clear NOT NULL AND note IS NULL;
    -- For an all-clear, a JSON list of the notes that must reach a destination first.
    ALTER TABLE notes ADD COLUMN follows TEXT;
    -- `state` is an `Expectation`.
    CREATE TABLE expectations (
        source INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
        state TEXT NOT NULL
    );
    """,
)
