package cli

import (
	"fmt"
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
	if err == nil {
		_, err = fmt.Fprintf(a.stdout, "%s\n", data)
	}
	return err
}

// printList writes what list yields as a table, or as JSON Lines.
func printList[T any](a *app, f format, heading []string, cells func(T) []string, list func(each func(T) error) error) error {
	if f.JSON {
		return list(func(row T) error { return printJSON(a, f, row) })
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	writeRow := func(cells []string) error {
		for i, cell := range cells {
			cells[i] = plain(cell)
		}
		_, err := fmt.Fprintln(table, strings.Join(cells, "\t"))
		return err
	}
	if err := writeRow(heading); err != nil {
		return err
	}
	if err := list(func(row T) error { return writeRow(cells(row)) }); err != nil {
		return err
	}
	return table.Flush()
}

// plain keeps users' text from moving the cursor or starting a line of its own.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
