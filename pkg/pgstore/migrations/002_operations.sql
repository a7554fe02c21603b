-- What operators have done. Keys lists the account and the key of each record that it was done to.
CREATE TABLE @.onceward_actions (
	id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	done_at       timestamptz NOT NULL DEFAULT now(),
	database_user text NOT NULL DEFAULT session_user,
	operator      text NOT NULL,
	reason        text NOT NULL,
	action        text NOT NULL,
	detail        text NOT NULL,
	records       bigint NOT NULL,
	keys          jsonb NOT NULL
);
CREATE INDEX onceward_actions_keys ON @.onceward_actions USING gin (keys jsonb_path_ops);

ALTER TABLE @.dead_letters ADD keys jsonb NOT NULL DEFAULT '[]', ADD redriven_at timestamptz, ADD discarded_at timestamptz;
CREATE INDEX dead_letters_keys ON @.dead_letters USING gin (keys jsonb_path_ops);
CREATE INDEX dead_letters_open ON @.dead_letters (id) WHERE redriven_at IS NULL AND discarded_at IS NULL;

-- What needs attention, among any number of timers.
CREATE INDEX held_told ON @.held (told, since) WHERE told <> '';
