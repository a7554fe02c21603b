package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\"a\":\"é\"}\r\n{\"b\":2}\r\n")
	for file, want := range map[string]string{
		"{\"a\":\"é\"}\n{\"b\":2}":                     `1{"a":"é"} 2{"b":2} `,
		"\uFEFF\r\n{\"a\":\"é\"}\r\n\r\n{\"b\":2}\r\n": `2{"a":"é"} 4{"b":2} `,
		utf16:                               `1{"a":"é"} 2{"b":2} `,
		"[\n {\"a\":\n1},\n {\"b\":2}\n]\n": "2{\"a\":\n1} 4{\"b\":2} ",
		"{\"a\":1,\"a\":2}":                 `1{"a":1,"a":2} `,
		"{}\n{\"a\":}\n{}":                  "line 2 is not valid JSON",
		"{}\n{\"a\":1\n{}":                  "line 2: the record that starts here",
		"{}\n\n{\"a\":\"caf\xe9\"}":         "line 3 is not valid JSON: invalid UTF-8",
		"[{},\n{}":                          "line 2",
		"\n":                                "holds no record",
		"{}\n\"" + strings.Repeat("x", 1<<20) + "\"": "line 2: the record has 1048578 bytes",
	} {
		records, err := readRecords(strings.NewReader(file))
		got := ""
		for _, r := range records {
			got += fmt.Sprintf("%d%s ", r.line, r.value)
		}
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.40q: got %q, %v; want %q", file, got, err, want)
		}
	}
}

func configWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "onceward.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFlagBeatsTheEnvironmentAndThatTheFile(t *testing.T) {
	t.Setenv("ONCEWARD_NAME", "environment")
	t.Setenv("ONCEWARD_PARTITIONS", "2")
	t.Setenv("ONCEWARD_CONFIG", configWith(t, "\uFEFFname: file\r\npartitions: 1\r\nsession_timeout: 7s\r\nbrokers: [a:1, b:2]\r\n"+
		"externals: {bank.pay: {url: 'http://old', idempotent: true}}\r\ninputs: {approvals: {accounts: [acme], roles: [approver]}}\r\n"))
	a := new(app)
	if _, err := a.parse([]string{"run", "--partitions=3", "--external", "bank.pay=http://new/?a=1,2;3"}); err != nil || a.addExternals() != nil {
		t.Fatal(err)
	}
	c := a.config()
	got := fmt.Sprintln(c.Name, c.Partitions, c.SessionTimeout, c.Brokers, c.Inputs, c.Externals["bank.pay"].URL, c.Externals["bank.pay"].Idempotent, c.ExternalTimeout)
	if want := fmt.Sprintln("environment 3 7s [a:1 b:2] map[approvals:{[acme] [approver] false }] http://new/?a=1,2;3 true", 10*time.Second); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestAWrongCallExitsWith2AndSaysWhy(t *testing.T) {
	for want, args := range map[string][]string{
		"unknown flag --broker":                   {"run", "--broker", "x"},
		"expected one of":                         {},
		`name "a b"`:                              {"migrate", "--name", "a b"},
		"percent-encoded":                         {"run", "--database-url", "postgres://u:hush@host:port/db"},
		"TYPE=URL":                                {"run", "--external", "http://bank"},
		"say which":                               {"parked", "discard"},
		`unknown key "brokres"`:                   {"run", "--config", configWith(t, "brokres: x")},
		"field role not found":                    {"run", "--config", configWith(t, "inputs: {t: {accounts: [a], role: [r]}}")},
		"t grants no account":                     {"run", "--config", configWith(t, `{"inputs": {"t": {"roles": ["r"]}}}`)},
		"session-timeout":                         {"run", "--config", configWith(t, "session-timeout: 10")},
		"not this deployment's own shop.commands": {"run", "--name=shop", "--config", configWith(t, "inputs: {onceward.commands: {accounts: [a]}}")},
		"onceward.events is an output":            {"send", "--topic=onceward.events", configWith(t, "{}")},
		"with no scheme":                          {"run", "--brokers=PLAINTEXT://a:1"},
		"http must be":                            {"run", "--http=:99999"},
		"partitions cannot":                       {"run", "--partitions=0"},
		"no such file":                            {"run", "--config", filepath.Join(t.TempDir(), "none")},
	} {
		var stderr bytes.Buffer
		status := (&app{ctx: t.Context(), stderr: &stderr}).main(args)
		if status != exitUsage || !strings.Contains(stderr.String(), want) || strings.Contains(stderr.String(), "hush") {
			t.Errorf("%v: status %d and %q, want %q", args, status, &stderr, want)
		}
	}
}
