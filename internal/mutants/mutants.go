package main

// A mutant is the product with one safeguard taken out, and the integration test that must notice.
type mutant struct {
	name         string
	file         string
	pattern, put string // the pattern must occur once in the file
	test         string
}

var mutants = []mutant{
	{"epoch-check", "pkg/pgstore/commit.go", "p.epoch = f.epoch", "true", "TestAnInstanceFreezesWithADecisionAndNoLocks"},
	{"version-check-on-write", "pkg/pgstore/commit.go", "s.version = u.version - 1", "true", "TestAStaleCacheDecidesNothing"},
	{"version-check-on-read", "pkg/pgstore/commit.go", "version = g.seen", "true", "TestAStaleCacheDecidesNothing"},
	// It still waits for its predecessor, but goes on whatever became of that.
	{"dependent-bundle-rule", "pkg/pgstore/commit.go", "return bundle.After(ctx)", "_ = bundle.After(ctx); return nil", "TestABundleLosesWhileTheNextIsInFlight"},
	// The unique index then refuses the bundle for ever, so this one shows as a timeout.
	{"key-lookup", "pkg/pgstore/load.go", "len(q.Keys) > 0", "false", "TestAKeyIsOneCommand"},
	// A new relay believes the store, and not Kafka, about what has been published.
	{
		"relay-checkpoint", "pkg/outbox/relay.go", "if checkpoint.Shipment > standing.Shipments {",
		"if checkpoint.Shipment = standing.Shipments; false {", "TestACrashBetweenTheKafkaCommitAndTheDelete",
	},
}
