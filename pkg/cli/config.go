package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"

	"github.com/onceward/onceward/pkg/processor"
)

// A configFile gives the flags that neither the command line nor the environment sets.
type configFile struct {
	Inputs     map[string]processor.Input    `yaml:"inputs"`
	Namespaces map[string]string             `yaml:"namespaces"`
	Externals  map[string]processor.External `yaml:"externals"`
	Flags      map[string]yaml.Node          `yaml:",inline"`
}

func readConfig(path string) (*configFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	var file configFile
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := decoder.Decode(new(configFile)); !errors.Is(err, io.EOF) {
		return nil, errors.New("it holds more than one YAML document")
	}
	flags := map[string]yaml.Node{}
	for key, value := range file.Flags {
		flag := strings.ReplaceAll(key, "_", "-")
		if _, repeated := flags[flag]; repeated {
			return nil, fmt.Errorf("%s is set twice", flag)
		}
		flags[flag] = value
	}
	file.Flags = flags
	return &file, nil
}

// Validate implements kong.Resolver. A misspelt key must not leave a default in force.
func (f *configFile) Validate(app *kong.Application) error {
	known := map[string]bool{}
	_ = kong.Visit(app, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			known[flag.Name] = true
		}
		return next(nil)
	})
	for key, value := range f.Flags {
		if !known[key] {
			return fmt.Errorf("line %d: unknown key %q", value.Line, key)
		}
	}
	return nil
}

// Resolve implements kong.Resolver. A value is read as its text would be on the command line.
func (f *configFile) Resolve(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	node, ok := f.Flags[flag.Name]
	if !ok || node.Tag == "!!null" || slices.ContainsFunc(flag.Envs, isSet) {
		return nil, nil
	}
	if node.Kind == yaml.ScalarNode {
		return node.Value, nil
	}
	var value any
	err := node.Decode(&value)
	return value, err
}

func isSet(variable string) bool { return os.Getenv(variable) != "" }
