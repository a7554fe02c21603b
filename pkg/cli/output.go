package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// format is the flag of the commands that read.
type format struct {
	JSON bool `help:"Print JSON, one value a line."`
}

// printJSON writes a value on one line for programs, or indented for people.
func printJSON[T any](a *app, f format, value T) error {
	var options []json.Options
	if !f.JSON {
		options = append(options, jsontext.WithIndent("  "))
	}
	data, err := json.Marshal(value, options...)
	if err != nil {
		return err
	}
	return a.printf("%s\n", data)
}

// printList writes what list yields as a table, or as JSON Lines, and returns how many rows.
func printList[T any](a *app, f format, heading []string, cells func(T) []string, list func(each func(T) error) error) (rows int64, err error) {
	if f.JSON {
		err = list(func(row T) error { rows++; return printJSON(a, f, row) })
		return rows, err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	writeRow := func(cells []string) error {
		for i, cell := range cells {
			cells[i] = printable(cell)
		}
		_, err := fmt.Fprintln(table, strings.Join(cells, "\t"))
		return err
	}
	if err := writeRow(heading); err != nil {
		return 0, err
	}
	if err := list(func(row T) error { rows++; return writeRow(cells(row)) }); err != nil {
		return rows, err
	}
	return rows, table.Flush()
}

func (a *app) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(a.stdout, format, args...)
	return err
}

// oneLine joins an error's lines. pgx has one for each address and TLS mode that it tried, often the same.
func oneLine(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.ReplaceAll(strings.Join(lines, "; "), ":; ", ": ")
}

// printable keeps users' text from moving the cursor or starting a line of its own.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
