-- How a write looks to a Loop, so that a Task is not woken by its own.
ALTER TABLE original ADD COLUMN trace TEXT NOT NULL DEFAULT '';
ALTER TABLE original ADD COLUMN trace_before TEXT NOT NULL DEFAULT '';
UPDATE original SET trace = ifnull(
    (SELECT trace FROM action WHERE id = original.action AND trace GLOB 'file:*'), ''
);
UPDATE action SET trace = NULL
WHERE trace GLOB 'file:*' AND id IN (SELECT action FROM original);
CREATE INDEX original_trace ON original (trace);

-- The Run that is still making the Loop for which a new Task waits.
ALTER TABLE task ADD COLUMN set_up_by INTEGER;
CREATE INDEX task_set_up_by ON task (set_up_by) WHERE set_up_by IS NOT NULL;

-- A result that the model must read before it tells the owner anything, or ends its Run.
ALTER TABLE action ADD COLUMN warned INTEGER NOT NULL DEFAULT 0;

-- A Task may have several open questions, and a Run the events behind each of them.
ALTER TABLE task ADD COLUMN questions TEXT NOT NULL DEFAULT '[]';
UPDATE task SET questions = json_array(json_object('text', question, 'asked', ifnull(asked, 0)))
WHERE question != '';
ALTER TABLE task DROP COLUMN question;
ALTER TABLE task DROP COLUMN asked;
ALTER TABLE run ADD COLUMN earlier TEXT NOT NULL DEFAULT '[]';

-- When the owner marked an alert as read. Those from before there were marks count as read.
ALTER TABLE notification ADD COLUMN read REAL;
UPDATE notification SET read = created;
CREATE INDEX notification_read ON notification (read)
    WHERE (kind = 'health' OR (kind = 'news' AND follows IS NULL));

-- What let an event through its Loop's filter, which may have been changed since.
ALTER TABLE event ADD COLUMN passed TEXT NOT NULL DEFAULT '[]';

-- What the owner said with their yes.
ALTER TABLE action ADD COLUMN comment TEXT NOT NULL DEFAULT '';

-- For a Loop's uptime, which must not cost a walk through all its events.
CREATE INDEX event_outage ON event (loop, subject) WHERE fault;

-- When an alert's snooze last ended, which is its place in the reading list from then on.
ALTER TABLE notification ADD COLUMN returned REAL;
CREATE INDEX notification_returned ON notification (returned) WHERE returned IS NOT NULL;
