package processor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/external"
	"github.com/onceward/onceward/internal/topics"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// Config says where a deployment lives. A field left at zero takes its default.
type Config struct {
	Brokers        []string      // localhost:9092
	Kafka          []kgo.Opt     // further options for every Kafka client, such as TLS and SASL
	DatabaseURL    string        // the PG* variables
	Name           string        // onceward; the topics' prefix, the group, the transactional id and the schema
	Partitions     int32         // 12; of the topics that are created
	HTTP           string        // the address of the console, the HTTP routes, the metrics and the health checks; none if empty
	HTTPToken      string        // what all but the health checks need; off loopback they are not served without one
	SessionTimeout time.Duration // 10 s
	HandlerTimeout time.Duration // 30 s; a command's handler that takes longer counts as hung
	Log            *slog.Logger  // slog.Default()

	// Traces gives records that have a traceparent header their spans. The default is OpenTelemetry's global one.
	Traces trace.TracerProvider

	// FragileTopics accepts topics that can lose acknowledged records when one broker fails.
	FragileTopics bool

	// Inputs narrows what the deployment's own input topics grant, which is everything, and adds
	// further input topics.
	Inputs map[string]Input

	// Namespaces maps occurrences' namespaces to accounts. One that is not listed is its own account.
	Namespaces map[string]string

	// Externals gives external commands their HTTP endpoints, by type.
	Externals       map[string]External
	ExternalTimeout time.Duration // 10 s

	// Now, if set, is the clock of events, deadlines and due times. It is for tests.
	Now func() time.Time

	// Ready, if set, is called once, when the processor has first joined its group.
	Ready func()
}

// An Input says what the producers of a topic may do. In either list, "*" stands for all.
type Input struct {
	Accounts    []string `yaml:"accounts"`
	Roles       []string `yaml:"roles"`
	Occurrences bool     `yaml:"occurrences"` // it carries occurrences, not commands
	Decoder     string   `yaml:"decoder"`     // DOMAIN.NAME, if it has a format of its own; see domain.Decoder
}

type (
	// An External is an HTTP endpoint: a URL, Headers, the statuses that mean Committed, Rejected or
	// Parked, whether it is Idempotent, and how to Reconcile.
	External = external.HTTP
	// Reconcile is the URL that says what became of a call, with the statuses that mean Committed or Rejected.
	Reconcile = external.Reconcile
)

// A ConfigError is a mistake in the configuration or in a domain's declaration. Trying again
// will not help.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,53}$`) // 54 bytes fit Postgres's application_name
	address    = regexp.MustCompile(`^[^/]*:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-5]\d\d)$`)
	validTopic = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,249}$`)
)

// A plan is a configuration that has been checked, with all that follows from it.
type plan struct {
	Config
	catalog *decision.Catalog
	topics  topics.Set
	grants  map[string]exec.Grant
}

func (c Config) plan(domains []domain.Domain) (*plan, error) {
	if len(c.Brokers) == 0 {
		c.Brokers = []string{"localhost:9092"}
	}
	if c.Traces == nil {
		c.Traces = otel.GetTracerProvider()
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	c.Name, c.Partitions = cmp.Or(c.Name, "onceward"), cmp.Or(c.Partitions, 12)
	c.SessionTimeout, c.Log = cmp.Or(c.SessionTimeout, 10*time.Second), cmp.Or(c.Log, slog.Default())
	c.ExternalTimeout, c.HandlerTimeout = cmp.Or(c.ExternalTimeout, 10*time.Second), cmp.Or(c.HandlerTimeout, 30*time.Second)
	c.Kafka = slices.Concat([]kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID(c.Name), kgo.MetadataMinAge(100 * time.Millisecond)}, c.Kafka)

	catalog, err := decision.NewCatalog(domains...)
	if err != nil {
		return nil, &ConfigError{err}
	}
	p := &plan{Config: c, catalog: catalog}
	p.topics = topics.Set{Topics: envelope.TopicsOf(c.Name), Published: catalog.Topics, Partitions: c.Partitions, Fragile: c.FragileTopics}
	all := exec.Names{"*"}
	p.grants = map[string]exec.Grant{p.topics.Commands: {Accounts: all, Roles: all}, p.topics.Occurrences: {Accounts: all, Occurrences: true}}
	for topic, input := range c.Inputs {
		grant := exec.Grant{Accounts: input.Accounts, Roles: input.Roles, Occurrences: input.Occurrences || topic == p.topics.Occurrences}
		switch grant.Decoder = catalog.Decoders[input.Decoder]; {
		case input.Decoder == "":
		case grant.Decoder == nil:
			return nil, &ConfigError{fmt.Errorf("inputs: %s names the decoder %q, but this binary has %q", topic, input.Decoder, slices.Sorted(maps.Keys(catalog.Decoders)))}
		case grant.Decoder.Occurrences != grant.Occurrences:
			return nil, &ConfigError{fmt.Errorf("inputs: %s needs occurrences: %t for the decoder %s", topic, grant.Decoder.Occurrences, input.Decoder)}
		}
		p.grants[topic] = grant
	}
	p.topics.Inputs = slices.Sorted(maps.Keys(p.grants))
	if err := p.check(); err != nil {
		return nil, &ConfigError{err}
	}
	return p, nil
}

func (p *plan) check() error {
	switch {
	case !validName.MatchString(p.Name), strings.HasPrefix(p.Name, "pg_"):
		return fmt.Errorf("name %q must be 1 to 54 letters, digits, dots, dashes or underscores, and not start with pg_", p.Name)
	case p.Partitions < 1:
		return errors.New("partitions must be at least 1")
	case p.HTTPToken != "" && len(p.HTTPToken) < 16:
		return errors.New("http-token must have at least 16 characters; openssl rand -hex 16 makes one")
	case p.ExternalTimeout < 0:
		return errors.New("external-timeout must be above 0")
	case p.grants[p.topics.Commands].Occurrences:
		return fmt.Errorf("inputs: %s cannot carry occurrences", p.topics.Commands)
	case min(p.SessionTimeout, p.HandlerTimeout) < time.Second:
		return errors.New("session-timeout and handler-timeout must be at least 1s")
	}
	if p.HTTP != "" && !address.MatchString(p.HTTP) {
		return fmt.Errorf("http must be HOST:PORT, not %q", p.HTTP)
	}
	if err := kgo.ValidateOpts(p.Kafka...); err != nil {
		return fmt.Errorf("brokers: %w", err)
	}
	for _, topic := range slices.Concat(p.topics.Inputs, p.topics.Published) {
		if !validTopic.MatchString(topic) {
			return fmt.Errorf("%q is not a name that a topic can have", topic)
		}
		if p.topics.IsOutput(topic) {
			return fmt.Errorf("topic %s is an output of the deployment; it can be neither an input nor a domain's topic", topic)
		}
	}
	for topic, grant := range p.grants {
		// Most likely the file was meant for the deployment's own topic: under another name, or misspelt.
		for suffix, own := range map[string]string{".commands": p.topics.Commands, ".occurrences": p.topics.Occurrences} {
			alike := strings.HasSuffix(topic, suffix) || strings.HasPrefix(strings.ToLower(topic), strings.ToLower(p.Name+suffix[:3]))
			if _, listed := p.Inputs[own]; !listed && topic != own && alike {
				return fmt.Errorf("inputs lists %s but not this deployment's own %s, which would grant everything; list that too", topic, own)
			}
		}
		if len(grant.Accounts) == 0 {
			return fmt.Errorf(`inputs: %s grants no account; list some, or "*" for all`, topic)
		}
		for _, account := range grant.Accounts {
			if problem := envelope.CheckName("", account); problem != nil {
				return fmt.Errorf("inputs: an account of %s %w", topic, problem)
			}
		}
	}
	for namespace, account := range p.Namespaces {
		if problem := envelope.CheckName("", account); problem != nil {
			return fmt.Errorf("namespaces: the account of %s %w", namespace, problem)
		}
	}
	namespaces := exec.Namespaces(p.Namespaces)
	for name, trigger := range p.catalog.Triggers {
		if namespace := cmp.Or(trigger.Namespace, exec.DefaultNamespace); namespaces.Namespace(namespaces.Account(namespace)) != namespace {
			return fmt.Errorf("trigger %s: %w", name, engine.ErrNamespaceMismatch)
		}
	}
	return nil
}

// bindExternals reads the endpoints' secrets, which only a running processor needs.
func (p *plan) bindExternals() error {
	for name, config := range p.Externals {
		endpoint, err := config.Endpoint()
		if err == nil {
			err = p.catalog.Bind(name, endpoint)
		}
		if err != nil {
			return &ConfigError{fmt.Errorf("external %s: %w", name, err)}
		}
	}
	return nil
}
