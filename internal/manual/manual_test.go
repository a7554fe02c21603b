package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

// A line of three dots stands for code that is left out.
func TestEveryGoBlockIsFromCodeThatTestsRun(t *testing.T) {
	var sources []string
	for _, pattern := range []string{"examples/*/*.go", "integration/manual_test.go"} {
		paths, _ := filepath.Glob(filepath.Join(Root(), pattern))
		for _, path := range paths {
			code, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, words(regexp.MustCompile(`(?m)^\s*// .*$`).ReplaceAllString(string(code), "")))
		}
	}
	for name, page := range All(t) {
		for _, block := range page.Blocks("go") {
			parts := regexp.MustCompile(`(?m)^\s*\.\.\.$`).Split(regexp.MustCompile(`(?m)^\s*// .*$`).ReplaceAllString(block, ""), -1)
			if !slices.ContainsFunc(sources, func(source string) bool {
				return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(source, words(part)) })
			}) {
				t.Errorf("%s shows code that is in no example and not in integration/manual_test.go:\n%s", name, block)
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := All(t)
	check := func(from, path, anchor string) {
		if _, err := os.Stat(filepath.Join(Root(), path)); err != nil {
			t.Errorf("%s: %v", from, err)
		}
		var anchors []string
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(pages[path]), -1) {
			anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
		}
		if anchor != "" && !slices.Contains(anchors, anchor) {
			t.Errorf("%s: %s has no heading %s", from, path, anchor)
		}
	}
	for name, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)#?([\w-]*)\)`).FindAllStringSubmatch(string(page), -1) {
			if link[1] == "" {
				link[1] = filepath.Base(name)
			}
			check(name, filepath.Join(filepath.Dir(name), link[1]), link[2])
		}
	}
	for _, link := range regexp.MustCompile(`runbook: (\S+)#(\S+)`).FindAllStringSubmatch(string(Read(t, "deploy/alerts.yaml")), -1) {
		check("an alert", link[1], link[2])
	}
}
