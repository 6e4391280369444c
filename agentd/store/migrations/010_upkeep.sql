-- A Task that is under way starts at 0, so that an upgrade does not park it.
ALTER TABLE task ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;

CREATE INDEX action_intended ON action (id) WHERE state = 'intended';

-- Renaming a Loop.
ALTER TABLE loop ADD COLUMN former_names TEXT NOT NULL DEFAULT '[]';
ALTER TABLE loop ADD COLUMN filed_as TEXT NOT NULL DEFAULT '';
CREATE INDEX loop_renamed ON loop (state) WHERE former_names != '[]';
