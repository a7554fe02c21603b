package cli

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/onceward/onceward/internal/manual"
)

func TestTheManualsConfigFilesAreRead(t *testing.T) {
	for name, page := range manual.All(t) {
		for _, block := range page.Blocks("yaml") {
			if _, err := (&app{ctx: t.Context()}).parse([]string{"run", "--config", configWith(t, block)}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestTheManualHasEveryFlagAndCommand(t *testing.T) {
	page := string(manual.Read(t, "docs/configuration.md"))
	model := kong.Must(new(commands)).Model
	for _, flag := range model.Flags {
		if flag.Name != "help" && !regexp.MustCompile("`--"+flag.Name+"[` ]").MatchString(page) {
			t.Errorf("--%s is missing", flag.Name)
		}
	}
	for _, command := range model.Children {
		if !strings.Contains(page, "`"+command.Name) {
			t.Errorf("%s is missing", command.Name)
		}
	}
}

func TestAWrongLoginSettingGivesOneLineWithNoSecret(t *testing.T) {
	for want, args := range map[string]string{
		"sasl must be plain":          "--sasl gssapi",
		"need sasl to be":             "--sasl-password hush",
		"needs sasl-user":             "--sasl PLAIN --sasl-password hush",
		"needs either sasl-password":  "--sasl scram-sha-512 --sasl-user u",
		"sasl-password-file: open":    "--sasl plain --sasl-user u --sasl-password-file none",
		"must start with https":       "--sasl oauthbearer --sasl-user u --sasl-password hush --oauth-token-url http://login.example/?hush",
		"need sasl=oauthbearer":       "--oauth-scopes a",
		"holds no PEM certificate":    "--tls-ca " + configWith(t, "hush"),
		"tls-cert and tls-key":        "--tls-cert " + configWith(t, "hush"),
		"tls-key needs tls-cert":      "--tls-key k",
		"tls is off":                  "--no-tls --tls-ca ca",
		"at least 16":                 "--http-token hush",
		"unknown flag --sasl-pasword": "--sasl-pasword=hush",
		"cannot unmarshal":            "--config " + configWith(t, "externals: {a: {headers: hush}}"),
		"unexpected argument ***":     "postgres://u:hush@host/db",
		"unexpected argument ***;":    "--sasl-password=my hush",
		"expected string value":       "--sasl-password -hush",
		"no scheme or login":          "--brokers u:hush@host:1",
		"percent-encoded":             "--database-url postgres://u:a@hush@host/db",
		"sslmode is invalid":          "--database-url postgres://u:hush@host/db?sslmode=required",
		"unknown anchor":              "--config " + configWith(t, "http-token: *hush"),
		"takes one value":             "--config " + configWith(t, "sasl-password: [hush]"),
		"a list is needed":            "--config " + configWith(t, "inputs: {t: {accounts: hush}}"),
		"would grant everything":      "--config " + configWith(t, "inputs: {onceward.comands: {accounts: [a]}}"),
		"need sasl=oauthbearer\n":     "--config " + configWith(t, "oauth-extensions: {logicalCluster: hush}"),
		"names the decoder":           "--config " + configWith(t, "inputs: {t: {accounts: [a], decoder: none}}"),
	} {
		var stderr bytes.Buffer
		status := (&app{ctx: t.Context(), stderr: &stderr}).main(append([]string{"run"}, strings.Fields(args)...))
		if got := stderr.String(); status != exitUsage || !strings.Contains(got, want) || strings.Contains(got, "hush") || strings.Count(got, "\n") != 1 {
			t.Errorf("%s: status %d and %q, want %q", args, status, got, want)
		}
	}
}

func TestIAMSignsWithTheEnvironmentsCredentials(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "THEKEYID", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_SESSION_TOKEN": "session", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": configWith(t, ""), "AWS_SHARED_CREDENTIALS_FILE": configWith(t, ""),
	} {
		t.Setenv(name, value)
	}
	mechanism, err := kafkaSettings{SASL: "AWS_MSK_IAM"}.mechanism(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_, request, err := mechanism.Authenticate(t.Context(), "b-1.cluster.kafka.eu-west-1.amazonaws.com:9098") // it only signs
	if !regexp.MustCompile(`THEKEYID/\d{8}/eu-west-1/kafka-cluster/aws4_request`).Match(request) || !bytes.Contains(request, []byte(`"session"`)) || bytes.Contains(request, []byte("hush")) {
		t.Errorf("got %s, %v", request, err)
	}
}
