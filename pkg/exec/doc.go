// Package exec admits inputs, decides them and gathers all that they cause into CommitBundles.
// It knows neither SQL nor Kafka: it reads and writes through a [Store].
//
// Applications do not import it. They write a domain, and run it with package cli or processor.
package exec
