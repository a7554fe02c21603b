// Package cli is the whole command line of a processor. A user's own binary is:
//
//	func main() { cli.Main(wallet.Domain) }
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/reach"
	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

// Exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
)

type settings struct {
	Config          string        `help:"A YAML or JSON file with any of these flags as keys, and the inputs' grants." placeholder:"FILE"`
	Brokers         []string      `help:"Kafka brokers, comma-separated." default:"localhost:9092"`
	DatabaseURL     string        `help:"Postgres; the PG* variables if not given." placeholder:"URL"`
	Name            string        `help:"The deployment: topic prefix, consumer group, transactional id and schema." default:"onceward"`
	Partitions      int32         `help:"Partitions of the topics that are created." default:"12"`
	HTTP            string        `help:"Address of the console, the HTTP routes, the metrics and the health checks; empty for none." default:"127.0.0.1:8080"`
	HTTPToken       string        `help:"What all but the health checks need. Off loopback they are not served without one." placeholder:"SECRET"`
	FragileTopics   bool          `help:"Accept topics that can lose acknowledged records when one broker fails."`
	SessionTimeout  time.Duration `help:"A dead or frozen instance's work moves within about twice this." default:"10s"`
	HandlerTimeout  time.Duration `help:"A command's handler that takes longer counts as hung: the processor exits, and the next parks its input." default:"30s"`
	External        []string      `help:"An external command over HTTP; repeatable." placeholder:"TYPE=URL" sep:" "`
	ExternalTimeout time.Duration `help:"How long an external call may take before its outcome is unknown." default:"10s"`
	Dir             string        `help:"Where dev keeps its data, and where the other commands find a dev that is running." default:".onceward"`
	LogLevel        slog.Level    `help:"debug, info, warn or error." default:"info"`
	LogFormat       string        `help:"text or json." enum:"text,json" default:"text"`

	Kafka kafkaSettings `embed:"" group:"Kafka security"`
}

type commands struct {
	Settings settings `embed:""`

	Run         runCommand         `cmd:"" help:"Migrate, create missing topics and process."`
	Dev         devCommand         `cmd:"" help:"Run on an embedded broker and a private Postgres."`
	Migrate     migrateCommand     `cmd:"" help:"Create or update the schema and the topics."`
	Send        sendCommand        `cmd:"" help:"Send records and print their results."`
	Schema      schemaCommand      `cmd:"" help:"Print a JSON Schema of this binary's records."`
	Status      statusCommand      `cmd:"" help:"Show the lag, the outbox, and what is parked, unknown or halted."`
	Inspect     inspectCommand     `cmd:"" help:"Show a stream, or what became of a key."`
	Audit       auditCommand       `cmd:"" help:"Check the promises against the stored data."`
	Parked      parkedCommand      `cmd:"" help:"List, retry or discard inputs whose handler failed."`
	DeadLetters lettersCommand     `cmd:"" help:"List, redrive or discard inputs that were turned away."`
	Cards       cardsCommand       `cmd:"" help:"List confirmation cards."`
	Unknown     unknownCommand     `cmd:"" help:"List or resolve external calls whose outcome is not known."`
	Projections projectionsCommand `cmd:"" help:"Rebuild read models."`
	Resume      resumeCommand      `cmd:"" help:"Show what has halted, and let it go on."`
	Actions     actionsCommand     `cmd:"" help:"List what operators have done."`
	Version     versionCommand     `cmd:"" help:"Print the version."`
}

// An app is what every command runs with.
type app struct {
	settings
	ctx            context.Context
	domains        []domain.Domain
	file           configFile
	kafka          []kgo.Opt
	lookedForDev   bool // and found none
	stdin          io.Reader
	stdout, stderr io.Writer
}

// errReported fails a command whose output has already said why.
var errReported = errors.New("failed")

func usagef(format string, args ...any) error {
	return &processor.ConfigError{Err: fmt.Errorf(format, args...)}
}

// Main runs the command that the process was called with, and exits: with 0 when it is done, 1
// when it failed or found nothing, and 2 for a wrong call or configuration.
func Main(domains ...domain.Domain) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	a := &app{ctx: ctx, domains: domains, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.main(os.Args[1:]))
}

func (a *app) main(args []string) int {
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	call, err := a.parse(args)
	if err != nil {
		err = &processor.ConfigError{Err: err}
	} else if err = a.addExternals(); err == nil {
		err = call.Run(a)
	}
	if err == nil {
		return 0
	}
	if _, refused := errors.AsType[*net.OpError](err); refused && a.lookedForDev {
		err = fmt.Errorf("%w; no dev is running in %s: start one, or give --dir, or --brokers and --database-url", err, a.Dir)
	}
	if !errors.Is(err, errReported) {
		a.note("error: %s", oneLine(err.Error()))
	}
	if _, wrong := errors.AsType[*processor.ConfigError](err); wrong || errors.Is(err, client.ErrNotAnInput) || reach.IsRefused(err) || pgstore.IsDenied(err) {
		return exitUsage
	}
	return exitFailed
}

// note writes a line for people, apart from the output that programs read.
func (a *app) note(format string, args ...any) { _, _ = fmt.Fprintf(a.stderr, format+"\n", args...) }

// parse reads the flags twice, since they say which file holds further ones.
func (a *app) parse(args []string) (*kong.Context, error) {
	call, err := a.parseWith(args, nil)
	if err != nil {
		return nil, fmt.Errorf("%s; see --help", withoutSecrets(err.Error(), args))
	}
	if a.Config != "" {
		if err := a.file.read(a.Config); err != nil {
			return nil, fmt.Errorf("%s: %w", a.Config, err)
		}
	}
	if err := a.findDev(call.Command()); err != nil {
		return nil, fmt.Errorf("%s: %w", a.devFile(), err)
	}
	if call, err = a.parseWith(args, &a.file); err != nil {
		return nil, fmt.Errorf("%s: %w", a.Config, err)
	}
	if a.kafka, err = a.Kafka.options(a.ctx); err != nil {
		return nil, err
	}
	return call, a.check()
}

// check refuses what the processor would take for "use the default", or would misread.
func (s *settings) check() error {
	for flag, zero := range map[string]bool{
		"name": s.Name == "", "brokers": len(s.Brokers) == 0, "partitions": s.Partitions == 0,
		"session-timeout": s.SessionTimeout == 0, "handler-timeout": s.HandlerTimeout == 0, "external-timeout": s.ExternalTimeout == 0,
	} {
		if zero {
			return fmt.Errorf("%s cannot be empty or 0", flag)
		}
	}
	for i, broker := range s.Brokers {
		if s.Brokers[i] = strings.TrimSpace(broker); strings.ContainsAny(broker, "/@") {
			return errors.New("brokers must be HOST:PORT, with no scheme or login in front")
		}
	}
	return nil
}

func (a *app) parseWith(args []string, file *configFile) (*kong.Context, error) {
	options := []kong.Option{
		kong.Description("Runs commands from Kafka exactly once against Postgres."),
		kong.DefaultEnvars("ONCEWARD"), kong.Writers(a.stdout, a.stderr), kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	}
	if file != nil {
		options = append(options, kong.Resolvers(file))
	}
	var parsed commands
	parser, err := kong.New(&parsed, options...)
	if err != nil {
		return nil, err
	}
	call, err := parser.Parse(args)
	a.settings = parsed.Settings
	return call, err
}

// addExternals lays the flag's URLs over what the file says of the same types.
func (a *app) addExternals() error {
	if a.file.Externals == nil {
		a.file.Externals = map[string]processor.External{}
	}
	for _, flag := range a.External {
		name, url, ok := strings.Cut(flag, "=")
		if !ok || strings.Contains(name, "://") {
			return usagef("--external takes TYPE=URL")
		}
		external := a.file.Externals[name]
		external.URL = url
		a.file.Externals[name] = external
	}
	return nil
}

func (a *app) config() processor.Config {
	return processor.Config{
		Brokers: a.Brokers, DatabaseURL: a.DatabaseURL, Name: a.Name, Partitions: a.Partitions, HTTP: a.HTTP, HTTPToken: strings.TrimSpace(a.HTTPToken),
		Kafka: a.kafka, FragileTopics: a.FragileTopics,
		SessionTimeout: a.SessionTimeout, HandlerTimeout: a.HandlerTimeout, Inputs: a.file.Inputs, Namespaces: a.file.Namespaces,
		Externals: a.file.Externals, ExternalTimeout: a.ExternalTimeout,
		Log: a.logger(),
	}
}

func (a *app) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: a.LogLevel}
	if a.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

// with runs a command on the open deployment.
func (a *app) with(run func(*processor.Deployment) error) error {
	d, err := processor.Open(a.ctx, a.config(), a.domains...)
	if err != nil {
		return err
	}
	defer d.Close()
	return run(d)
}
