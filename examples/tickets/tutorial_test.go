package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheTutorialShowsThisCode(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for _, file := range []string{"main.go", "main_test.go"} {
		if !strings.Contains(read("../../docs/tutorial.md"), "```go\n"+read(file)+"```") {
			t.Errorf("the tutorial does not show %s as it is", file)
		}
	}
}
