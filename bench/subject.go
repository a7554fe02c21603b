package main

import (
	"fmt"
	"slices"
	"strings"
)

// A subject is a program under test, with its settings.
type subject struct {
	name        string
	program     *program
	args        []string
	knobs       []knob   // still to be chosen
	chosen      []string // for the report
	slowdown    int      // it gets this many times fewer wallets and commands
	instances   int      // 0 is 1
	databaseURL string   // if not the rig's
	http        string   // its address, if not any free one
}

// A knob is a flag of a subject's program, and the values to try for it.
type knob struct {
	flag   string
	values []int
}

var yardstick = subject{name: "yardstick", program: handwritten, slowdown: 1}

func onceward(args []string) subject {
	return subject{name: "onceward", program: processor, args: append([]string{"--log-level=warn"}, args...), slowdown: 1}
}

func (s subject) tuned(knobs ...knob) subject {
	s.knobs = knobs
	return s
}

func (s subject) with(flag string, value int) subject {
	s.args = append(slices.Clip(s.args), fmt.Sprintf("--%s=%d", flag, value))
	s.chosen = append(slices.Clip(s.chosen), fmt.Sprintf("%s %d", flag, value))
	return s
}

// candidates returns the subject with each combination of its knobs' values.
func (s subject) candidates() (all []subject) {
	if len(s.knobs) == 0 {
		return []subject{s}
	}
	for _, value := range s.knobs[0].values {
		all = append(all, s.with(s.knobs[0].flag, value).tuned(s.knobs[1:]...).candidates()...)
	}
	return all
}

func (s subject) String() string { return strings.Join(append([]string{s.name}, s.chosen...), ", ") }
