-- Times are seconds since 1970 in UTC; lists and maps are JSON. agentd/core/rows.py explains each column.

CREATE TABLE journal (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    kind TEXT NOT NULL, subject INTEGER, what TEXT NOT NULL, cause INTEGER
);
CREATE INDEX journal_subject ON journal (subject) WHERE subject IS NOT NULL;
CREATE INDEX journal_cause ON journal (cause) WHERE kind != 'event';

CREATE TABLE agent (id INTEGER PRIMARY KEY, created REAL NOT NULL, mode TEXT NOT NULL);

CREATE TABLE alarm (
    id INTEGER PRIMARY KEY, created REAL NOT NULL, key TEXT NOT NULL UNIQUE, text TEXT NOT NULL,
    expires REAL
);
CREATE INDEX alarm_expires ON alarm (expires) WHERE expires IS NOT NULL;

CREATE TABLE task (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    name TEXT NOT NULL, goal TEXT NOT NULL, done_when TEXT NOT NULL, constraints TEXT NOT NULL,
    "check" TEXT NOT NULL, stop_when TEXT NOT NULL, protect TEXT NOT NULL,
    code TEXT NOT NULL, git TEXT NOT NULL,
    evaluate INTEGER NOT NULL, model TEXT NOT NULL, progress TEXT NOT NULL, shifts INTEGER NOT NULL,
    budget TEXT NOT NULL, allowance INTEGER NOT NULL, deadline REAL, overdue INTEGER NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, steps INTEGER NOT NULL,
    parent INTEGER REFERENCES task, awaits TEXT NOT NULL, "after" TEXT NOT NULL, only TEXT NOT NULL,
    result TEXT NOT NULL, by_owner INTEGER NOT NULL, directions TEXT NOT NULL,
    outside TEXT NOT NULL, next_step TEXT NOT NULL, blocker TEXT NOT NULL, notes TEXT NOT NULL,
    question TEXT NOT NULL, trouble TEXT NOT NULL, wake_at REAL, wait_reason TEXT NOT NULL,
    paused INTEGER NOT NULL, resume_at REAL, outcome TEXT, summary TEXT NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX task_name ON task (name);
CREATE UNIQUE INDEX task_open ON task (name) WHERE outcome IS NULL;
CREATE INDEX task_state ON task (state);
CREATE INDEX task_wake_at ON task (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX task_resume_at ON task (resume_at) WHERE resume_at IS NOT NULL;
CREATE INDEX task_parent ON task (parent) WHERE parent IS NOT NULL;
CREATE INDEX task_deadline ON task (deadline)
    WHERE deadline IS NOT NULL AND NOT overdue AND outcome IS NULL;

CREATE TABLE planitem (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    task INTEGER NOT NULL REFERENCES task, title TEXT NOT NULL, state TEXT NOT NULL,
    note TEXT NOT NULL, checks INTEGER NOT NULL, "check" TEXT NOT NULL, UNIQUE (task, title)
);
CREATE INDEX planitem_begun ON planitem (task, state, checks) WHERE checks > 0;
CREATE INDEX planitem_state ON planitem (task, state);

-- An item needs another, which is open until that one is done.
CREATE TABLE dependency (
    item INTEGER NOT NULL, needs INTEGER NOT NULL, open INTEGER NOT NULL, PRIMARY KEY (item, needs)
) WITHOUT ROWID;
CREATE INDEX dependency_needs ON dependency (needs);

CREATE TABLE loop (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    name TEXT NOT NULL, kind TEXT NOT NULL, source TEXT NOT NULL, "when" TEXT NOT NULL,
    ask TEXT NOT NULL, "then" TEXT NOT NULL, task INTEGER REFERENCES task,
    every TEXT, wakes TEXT NOT NULL, batch TEXT NOT NULL, urgent INTEGER NOT NULL,
    options TEXT NOT NULL, silence TEXT, watching TEXT NOT NULL, since REAL NOT NULL,
    hook TEXT UNIQUE, private_hosts TEXT, listens INTEGER NOT NULL,
    state TEXT NOT NULL, resume_at REAL, checkpoint TEXT, last_check REAL, next_check REAL,
    failures INTEGER NOT NULL, error TEXT NOT NULL, release_at REAL, backlog INTEGER NOT NULL,
    current TEXT NOT NULL, holds INTEGER NOT NULL, silent_at REAL, silent INTEGER NOT NULL,
    judge_at REAL, judge_failures INTEGER NOT NULL, briefed INTEGER NOT NULL
);
CREATE INDEX loop_name ON loop (name);
CREATE UNIQUE INDEX loop_open ON loop (name) WHERE state != 'ended';
CREATE INDEX loop_state ON loop (state);
CREATE INDEX loop_task ON loop (task) WHERE task IS NOT NULL;
CREATE INDEX loop_listens ON loop (listens) WHERE listens;
CREATE INDEX loop_next_check ON loop (next_check) WHERE next_check IS NOT NULL;
CREATE INDEX loop_release_at ON loop (release_at) WHERE release_at IS NOT NULL;
CREATE INDEX loop_resume_at ON loop (resume_at) WHERE resume_at IS NOT NULL;
CREATE INDEX loop_judge_at ON loop (judge_at) WHERE judge_at IS NOT NULL;

CREATE TABLE example (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    loop INTEGER NOT NULL REFERENCES loop, event INTEGER NOT NULL UNIQUE,
    author TEXT NOT NULL, title TEXT NOT NULL, text TEXT NOT NULL, note TEXT NOT NULL
);
CREATE INDEX example_loop ON example (loop);

-- Every key that a Loop has met, as a hash, so that a key of any length costs the same.
CREATE TABLE seen (
    loop INTEGER NOT NULL, key BLOB NOT NULL, PRIMARY KEY (loop, key)
) WITHOUT ROWID;

-- The wakes and notifications that count against a Loop's budget.
CREATE TABLE wake (loop INTEGER NOT NULL, time REAL NOT NULL);
CREATE INDEX wake_loop ON wake (loop, time);

CREATE TABLE event (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    loop INTEGER NOT NULL REFERENCES loop, state TEXT NOT NULL, reason TEXT NOT NULL,
    unjudged INTEGER NOT NULL, delivery INTEGER, key TEXT NOT NULL, time REAL NOT NULL, title TEXT NOT NULL,
    url TEXT NOT NULL, author TEXT NOT NULL, text TEXT NOT NULL, data TEXT
);
CREATE INDEX event_loop ON event (loop);
-- In the order of ids, or a query in that order would walk the Loop's whole history instead.
CREATE INDEX event_undelivered ON event (loop, id, state, unjudged) WHERE state IN ('pending', 'held');
CREATE INDEX event_delivery ON event (delivery) WHERE delivery IS NOT NULL;

CREATE TABLE run (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    task INTEGER REFERENCES task, wake TEXT NOT NULL, message INTEGER, "after" INTEGER,
    state TEXT NOT NULL, due REAL, delay TEXT NOT NULL,
    device TEXT NOT NULL, over_budget INTEGER NOT NULL, timed INTEGER NOT NULL,
    failures INTEGER NOT NULL, overflows INTEGER NOT NULL, seconds REAL NOT NULL,
    record TEXT NOT NULL, record_at INTEGER NOT NULL,
    role TEXT NOT NULL, held TEXT NOT NULL, outside TEXT NOT NULL, briefing TEXT NOT NULL, ending TEXT NOT NULL
);
CREATE INDEX run_task ON run (task, state);
CREATE INDEX run_ready ON run (due) WHERE state = 'ready';

CREATE TABLE step (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    run INTEGER NOT NULL REFERENCES run, text TEXT NOT NULL, extra TEXT NOT NULL,
    nudge TEXT NOT NULL
);
CREATE INDEX step_run ON step (run);

CREATE TABLE action (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    run INTEGER NOT NULL REFERENCES run, step INTEGER NOT NULL, task INTEGER REFERENCES task,
    call TEXT NOT NULL, tool TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL, effect TEXT,
    summary TEXT NOT NULL, trace TEXT, attempts INTEGER NOT NULL,
    edited INTEGER NOT NULL, source TEXT NOT NULL,
    arguments TEXT NOT NULL, result TEXT NOT NULL
);
CREATE INDEX action_run ON action (run);
CREATE INDEX action_task ON action (task) WHERE task IS NOT NULL;
CREATE INDEX action_unknown ON action (task) WHERE state = 'unknown';
CREATE INDEX action_trace ON action (trace) WHERE trace IS NOT NULL;

CREATE TABLE approval (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    action INTEGER NOT NULL REFERENCES action, task INTEGER REFERENCES task,
    state TEXT NOT NULL, digest TEXT NOT NULL, expires REAL NOT NULL, remind_at REAL,
    targets TEXT NOT NULL, outside TEXT NOT NULL, summary TEXT NOT NULL, detail TEXT NOT NULL
);
CREATE INDEX approval_action ON approval (action);
CREATE INDEX approval_expires ON approval (expires) WHERE state = 'pending';
CREATE INDEX approval_remind_at ON approval (remind_at) WHERE state = 'pending';
CREATE INDEX approval_pending ON approval (task) WHERE state = 'pending';

CREATE TABLE "grant" (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    task INTEGER NOT NULL REFERENCES task, kind TEXT NOT NULL, name TEXT NOT NULL,
    expires REAL, rate TEXT, revoked INTEGER NOT NULL
);
CREATE INDEX grant_expires ON "grant" (expires) WHERE expires IS NOT NULL AND NOT revoked;
CREATE INDEX grant_task ON "grant" (task);

CREATE TABLE rule (
    id INTEGER PRIMARY KEY, created REAL NOT NULL, verdict TEXT NOT NULL, "when" TEXT NOT NULL
);

CREATE TABLE pin (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    secret TEXT NOT NULL, origin TEXT NOT NULL, header TEXT NOT NULL, prefix TEXT NOT NULL
);

CREATE TABLE device (
    id INTEGER PRIMARY KEY, created REAL NOT NULL, name TEXT NOT NULL UNIQUE, folders TEXT NOT NULL,
    key_hash TEXT NOT NULL, code_hash TEXT NOT NULL, code_expires REAL, guesses INTEGER NOT NULL
);

CREATE TABLE message (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    role TEXT NOT NULL, run INTEGER, line INTEGER, about INTEGER, quoted TEXT NOT NULL,
    text TEXT NOT NULL, receipts TEXT NOT NULL
);
CREATE INDEX message_run ON message (run) WHERE run IS NOT NULL;

CREATE TABLE notification (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    kind TEXT NOT NULL, urgent INTEGER NOT NULL, task INTEGER REFERENCES task,
    loop INTEGER, approval INTEGER, state TEXT NOT NULL, due REAL, digest INTEGER, sent REAL,
    line INTEGER, file TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX notification_undelivered ON notification (state) WHERE state IN ('pending', 'held');
CREATE INDEX notification_sending ON notification (line) WHERE state = 'sending';
CREATE INDEX notification_sent ON notification (sent) WHERE sent IS NOT NULL;

CREATE TABLE usage (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    role TEXT NOT NULL, model TEXT NOT NULL, run INTEGER, task INTEGER, loop INTEGER,
    input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL,
    purse TEXT NOT NULL
);
CREATE INDEX usage_created ON usage (created);
CREATE INDEX usage_run ON usage (run) WHERE run IS NOT NULL;
CREATE INDEX usage_task ON usage (task) WHERE task IS NOT NULL;

CREATE TABLE extension (
    id INTEGER PRIMARY KEY, created REAL NOT NULL, usd REAL NOT NULL, tokens INTEGER NOT NULL
);

CREATE TABLE definition (
    id INTEGER PRIMARY KEY, created REAL NOT NULL, tool TEXT NOT NULL UNIQUE, text TEXT NOT NULL
);

CREATE TABLE backup (
    id INTEGER PRIMARY KEY, created REAL NOT NULL, action INTEGER NOT NULL REFERENCES action,
    device TEXT NOT NULL, path TEXT NOT NULL, "before" TEXT NOT NULL, "after" TEXT NOT NULL,
    undone INTEGER NOT NULL
);
CREATE INDEX backup_action ON backup (action);

CREATE TABLE line (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    name TEXT NOT NULL, kind TEXT NOT NULL, owner TEXT NOT NULL, heard TEXT NOT NULL,
    place TEXT NOT NULL, cursor TEXT, code TEXT NOT NULL, code_expires REAL,
    send_error TEXT NOT NULL, send_failures INTEGER NOT NULL, send_at REAL,
    receive_error TEXT NOT NULL, receive_failures INTEGER NOT NULL, receive_at REAL,
    UNIQUE (name, kind)
);

CREATE TABLE post (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    line INTEGER NOT NULL, reference TEXT NOT NULL, notification INTEGER NOT NULL, approval INTEGER
);
CREATE INDEX post_reference ON post (line, reference);
CREATE INDEX post_open ON post (approval) WHERE approval IS NOT NULL;

-- The owner's messages that a channel has delivered, so that a repeat is dropped.
CREATE TABLE heard (line INTEGER NOT NULL, key TEXT NOT NULL, PRIMARY KEY (line, key)) WITHOUT ROWID;

CREATE TABLE memory (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    kind TEXT NOT NULL, text TEXT NOT NULL, source TEXT NOT NULL, scope INTEGER REFERENCES task,
    outside TEXT NOT NULL, first INTEGER, superseded INTEGER NOT NULL
);
CREATE INDEX memory_kind ON memory (kind) WHERE NOT superseded;

CREATE TABLE summary (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    text TEXT NOT NULL, through INTEGER NOT NULL, marked INTEGER NOT NULL
);

-- Search terms by row id; agentd/brain/index.py makes them. Tasks and messages wait in
-- `unindexed` until something is searched for.
CREATE VIRTUAL TABLE memory_terms USING fts5 (terms, tokenize = 'porter ascii');
CREATE VIRTUAL TABLE past_terms USING fts5 (terms, tokenize = 'porter ascii');
CREATE TABLE unindexed (id INTEGER PRIMARY KEY);
CREATE TRIGGER message_added AFTER INSERT ON message
    BEGIN INSERT OR IGNORE INTO unindexed VALUES (new.id); END;
CREATE TRIGGER message_changed AFTER UPDATE OF text ON message
    BEGIN INSERT OR IGNORE INTO unindexed VALUES (new.id); END;
CREATE TRIGGER task_added AFTER INSERT ON task
    BEGIN INSERT OR IGNORE INTO unindexed VALUES (new.id); END;
CREATE TRIGGER task_changed AFTER UPDATE OF goal, notes, summary ON task
    BEGIN INSERT OR IGNORE INTO unindexed VALUES (new.id); END;

CREATE TABLE login (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    digest TEXT NOT NULL UNIQUE, expires REAL NOT NULL, browser TEXT
);

-- How far each hour's events got, so that a chart costs the same however many there are.
CREATE TABLE funnel (
    loop INTEGER NOT NULL, hour INTEGER NOT NULL, seen INTEGER NOT NULL, fresh INTEGER NOT NULL,
    matched INTEGER NOT NULL, judged INTEGER NOT NULL, woke INTEGER NOT NULL, told INTEGER NOT NULL,
    PRIMARY KEY (loop, hour)
) WITHOUT ROWID;
CREATE TRIGGER funnel_judged AFTER UPDATE OF unjudged ON event
WHEN old.unjudged AND NOT new.unjudged AND new.state != 'declined' AND new.reason LIKE 'the judge %' BEGIN
    UPDATE funnel SET judged = judged + 1
    WHERE loop = new.loop AND hour = CAST(new.created / 3600 AS INTEGER);
END;
CREATE TRIGGER funnel_delivered AFTER UPDATE OF delivery ON event
WHEN old.delivery IS NULL AND new.delivery IS NOT NULL BEGIN
    UPDATE funnel SET woke = woke + EXISTS (SELECT 1 FROM run WHERE id = new.delivery),
        told = told + EXISTS (SELECT 1 FROM notification WHERE id = new.delivery)
    WHERE loop = new.loop AND hour = CAST(new.created / 3600 AS INTEGER);
END;

-- The Runs that have told the owner something. Their events count once, however much they say.
CREATE TABLE telling (run INTEGER PRIMARY KEY);
CREATE TRIGGER telling_added AFTER INSERT ON notification WHEN new.task IS NOT NULL BEGIN
    INSERT OR IGNORE INTO telling SELECT run.id FROM journal CROSS JOIN run
    WHERE journal.id = new.id AND run.id = coalesce((SELECT run FROM action WHERE id = coalesce(
        (SELECT action FROM approval WHERE id = new.approval), journal.cause)), journal.cause);
END;
CREATE TRIGGER funnel_told AFTER INSERT ON telling BEGIN
    UPDATE funnel SET told = told + batch.events FROM (
        SELECT loop, CAST(created / 3600 AS INTEGER) AS hour, count(*) AS events
        FROM event WHERE delivery = new.run GROUP BY 1, 2
    ) AS batch WHERE funnel.loop = batch.loop AND funnel.hour = batch.hour;
END;

CREATE TABLE token (
    id INTEGER PRIMARY KEY, created REAL NOT NULL,
    name TEXT NOT NULL UNIQUE, scope TEXT NOT NULL, loop INTEGER REFERENCES loop,
    hash TEXT NOT NULL UNIQUE
);
