-- The fence. Taking a partition raises its epoch, and every commit compares epoch and offset.
CREATE TABLE @.partitions (
	topic        text COLLATE "C" NOT NULL,
	partition    int NOT NULL,
	topic_id     uuid NOT NULL,
	epoch        bigint NOT NULL,
	next_offset  bigint NOT NULL,
	leader_epoch int NOT NULL,
	halted       text NOT NULL DEFAULT '',
	PRIMARY KEY (topic, partition)
) WITH (fillfactor = 20);

CREATE SEQUENCE @.stream_ids;

-- Internal rows are unique claims. A row at revision 0 guards a stream that was found absent.
CREATE TABLE @.streams (
	id            bigint PRIMARY KEY,
	version       bigint NOT NULL,
	revision      bigint NOT NULL,
	queue_head    bigint NOT NULL,
	queue_tail    bigint NOT NULL,
	state_version int NOT NULL,
	state_layout  int NOT NULL,
	completed     boolean NOT NULL,
	internal      boolean NOT NULL,
	card          uuid,
	account_id    text COLLATE "C" NOT NULL,
	name          text COLLATE "C" NOT NULL,
	kind          text NOT NULL,
	state         json,
	UNIQUE (account_id, name, internal)
) WITH (fillfactor = 60);

-- Internal rows have keys that Onceward derived: follow-ups, receipts and cards.
CREATE TABLE @.journal (
	stream_id        bigint NOT NULL,
	revision         bigint NOT NULL,
	bundle_id        bigint NOT NULL,
	recorded_at      timestamptz NOT NULL,
	source_offset    bigint NOT NULL,
	source_partition int NOT NULL,
	events           int NOT NULL,
	internal         boolean NOT NULL,
	account_id       text COLLATE "C" NOT NULL,
	idempotency_key  text COLLATE "C" NOT NULL,
	fingerprint      bytea NOT NULL,
	command_type     text NOT NULL,
	outcome          text NOT NULL,
	source_topic     text, -- null for the deployment's commands topic, empty for none
	lead_key         text COLLATE "C" NOT NULL,
	actor            text NOT NULL,
	correlation_id   text NOT NULL,
	elsewhere        bigint[],
	detail           json,
	PRIMARY KEY (account_id, idempotency_key, internal)
);

CREATE TABLE @.events (
	stream_id       bigint NOT NULL,
	revision        bigint NOT NULL,
	occurred_at     timestamptz NOT NULL,
	index           int NOT NULL,
	version         int NOT NULL,
	event_id        uuid NOT NULL,
	internal        boolean NOT NULL,
	idempotency_key text COLLATE "C" NOT NULL,
	type            text NOT NULL,
	payload         json NOT NULL,
	nested          text[],
	PRIMARY KEY (stream_id, revision, index)
);

CREATE TABLE @.held (
	id               uuid PRIMARY KEY,
	token            bigint NOT NULL,
	position         bigint NOT NULL,
	since            timestamptz NOT NULL,
	due_at           timestamptz,
	source_offset    bigint NOT NULL,
	source_partition int NOT NULL,
	home             int NOT NULL,
	batch            int NOT NULL,
	failures         int NOT NULL,
	discard          boolean NOT NULL,
	awaits           uuid,
	kind             text NOT NULL,
	account_id       text COLLATE "C" NOT NULL,
	stream           text COLLATE "C" NOT NULL,
	key              text COLLATE "C" NOT NULL,
	type             text NOT NULL,
	error            text NOT NULL,
	told             text NOT NULL,
	resolution       json,
	record           bytea NOT NULL
);
CREATE INDEX held_due ON @.held (due_at, position) WHERE due_at IS NOT NULL;
CREATE INDEX held_queue ON @.held (account_id, stream, position) WHERE kind IN ('queued', 'calling', 'gap');
CREATE INDEX held_awaits ON @.held (awaits) WHERE awaits IS NOT NULL;

-- Kafka's copy of a dead letter may be cut to fit its topic. This one is whole.
CREATE TABLE @.dead_letters (
	id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	recorded_at      timestamptz NOT NULL,
	source_offset    bigint NOT NULL,
	source_partition int NOT NULL,
	account_id       text NOT NULL,
	type             text NOT NULL,
	cause            text NOT NULL,
	message          text NOT NULL,
	record           bytea NOT NULL
);

-- Seq orders the segments, so its sequence must keep CACHE 1. Truncating would lock out commits.
CREATE TABLE @.outbox (
	id         bigint PRIMARY KEY,
	seq        bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
	created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
	size       int NOT NULL,
	messages   bytea NOT NULL
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE @.outbox ALTER messages SET STORAGE EXTERNAL; -- they are compressed already

CREATE TABLE @.relay (
	only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
	shipments bigint NOT NULL DEFAULT 0,
	halted    text NOT NULL DEFAULT ''
);
INSERT INTO @.relay DEFAULT VALUES;

-- What running instances understand: command types, and the members of their payloads.
CREATE TABLE @.vocabulary (
	type    text NOT NULL,
	member  text NOT NULL,
	role    text NOT NULL,
	seen_at timestamptz NOT NULL,
	PRIMARY KEY (type, member)
);

-- While a projection is not complete, it holds the events up to this one, in the order of their key.
CREATE TABLE @.projections (
	name      text PRIMARY KEY,
	complete  boolean NOT NULL,
	stream_id bigint NOT NULL DEFAULT 0,
	revision  bigint NOT NULL DEFAULT 0,
	index     int NOT NULL DEFAULT 0,
	stale     boolean NOT NULL DEFAULT false -- it must be emptied and built again
);

-- The inputs that an instance was running. A row that stays was left by one that died.
CREATE UNLOGGED TABLE @.marks (
	id      bigint PRIMARY KEY,
	made_at timestamptz NOT NULL DEFAULT now(),
	inputs  bigint[] NOT NULL
);
ALTER TABLE @.marks ALTER inputs SET STORAGE EXTERNAL;
