package cli

import (
	"runtime/debug"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/schema"
)

type schemaCommand struct {
	Of     string `arg:"" optional:"" default:"commands" help:"commands, occurrences, results or events for a topic's records; or a type, for its payload."`
	Format format `embed:""`
}

func (c schemaCommand) Run(a *app) error {
	catalog, err := decision.NewCatalog(a.domains...)
	for name := range a.file.Externals {
		if err == nil {
			err = catalog.Bind(name, decision.Endpoint{})
		}
	}
	var document jsontext.Value
	if err == nil {
		document, err = schema.Of(catalog, c.Of)
	}
	if err != nil {
		return usagef("%w", err)
	}
	return printJSON(a, c.Format, document)
}

type versionCommand struct{}

func (versionCommand) Run(a *app) error {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return a.printf("unknown\n")
	}
	text := build.Main.Path + " " + build.Main.Version
	for _, module := range build.Deps {
		if module.Path == "github.com/onceward/onceward" {
			text += ", Onceward " + module.Version
		}
	}
	return a.printf("%s, %s\n", text, build.GoVersion)
}
