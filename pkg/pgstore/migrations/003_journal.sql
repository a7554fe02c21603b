-- With the key first, one column decides most comparisons, and a key can be found without its account.
-- A uuid has the fingerprint's 16 bytes with no length, and the same binary form as before.
ALTER TABLE @.journal
	DROP CONSTRAINT journal_pkey,
	ADD PRIMARY KEY (idempotency_key, account_id, internal),
	ALTER fingerprint TYPE uuid USING encode(fingerprint, 'hex')::uuid;
