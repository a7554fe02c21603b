// Package manual reads the docs, so that tests can run what they show.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// Root returns the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// A Page is Markdown.
type Page string

// Read returns a page, by its path in the repository.
func Read(t testing.TB, path string) Page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return Page(text)
}

// All returns every page, by its path.
func All(t testing.TB) map[string]Page {
	t.Helper()
	pages := map[string]Page{"README.md": Read(t, "README.md")}
	paths, _ := filepath.Glob(filepath.Join(Root(), "docs", "*.md")) // the pattern is valid
	for _, path := range paths {
		name := "docs/" + filepath.Base(path)
		pages[name] = Read(t, name)
	}
	return pages
}

// Section returns what stands under a second-level heading.
func (p Page) Section(t testing.TB, heading string) Page {
	t.Helper()
	_, rest, found := strings.Cut(string(p), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("there is no section %q", heading)
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	return Page(section)
}

// Blocks returns the fenced code of one language.
func (p Page) Blocks(language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(p), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// Rows returns the cells of the tables, without their headings.
func (p Page) Rows() (rows [][]string) {
	for line := range strings.Lines(string(p)) {
		if strings.HasPrefix(line, "|--") {
			rows = rows[:len(rows)-1]
		} else if strings.HasPrefix(line, "| ") {
			rows = append(rows, strings.Split(strings.Trim(line, "| \n"), " | "))
		}
	}
	return rows
}

// Code returns the spans of a text that are in backticks.
func Code(text string) (spans []string) {
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		spans = append(spans, match[1])
	}
	return spans
}
