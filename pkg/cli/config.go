package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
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

// YAML's errors name Go types, which mean nothing to users, and quote values, which may be secrets.
var notToShow = regexp.MustCompile(" in type \\S+| `[^`]*`| '.*'")

var plainerYAML = strings.NewReplacer("cannot unmarshal !!str into []string", "a list is needed here, as in [a, b]")

// read adds a file's settings to those that are there, which win.
func (f *configFile) read(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return errors.Unwrap(err) // the caller names the path
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	earlier := f.Flags
	f.Flags = nil
	err = decoder.Decode(f)
	if unfit, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(plainerYAML.Replace(notToShow.ReplaceAllString(unfit.Errors[0], "")))
	} else if err != nil && !errors.Is(err, io.EOF) {
		return errors.New(notToShow.ReplaceAllString(err.Error(), ""))
	}
	if err := decoder.Decode(new(configFile)); !errors.Is(err, io.EOF) {
		return errors.New("it holds more than one YAML document")
	}
	flags := map[string]yaml.Node{}
	for key, value := range f.Flags {
		flag := strings.ReplaceAll(key, "_", "-")
		if _, repeated := flags[flag]; repeated {
			return fmt.Errorf("%s is set twice", flag)
		}
		flags[flag] = value
	}
	maps.Copy(flags, earlier)
	f.Flags = flags
	return nil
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
	if !flag.IsCumulative() {
		return nil, fmt.Errorf("line %d takes one value; put it in quotes", node.Line)
	}
	if flag.IsMap() && node.Kind == yaml.MappingNode {
		pairs := map[string]any{}
		for i := 0; i < len(node.Content); i += 2 {
			pairs[node.Content[i].Value] = node.Content[i+1].Value
		}
		return pairs, nil
	}
	var list []any
	for i, item := range node.Content {
		if node.Kind == yaml.SequenceNode {
			list = append(list, item.Value)
		} else if i%2 == 1 { // a mapping, as of types to URLs
			list = append(list, node.Content[i-1].Value+"="+item.Value)
		}
	}
	return list, nil
}

func isSet(variable string) bool { return os.Getenv(variable) != "" }
