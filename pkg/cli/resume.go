package cli

import (
	"bufio"
	"errors"
	"strings"

	"github.com/onceward/onceward/pkg/processor"
)

type resumeCommand struct {
	Yes       bool      `help:"Do not ask." env:"-"`
	Signature signature `embed:""`
}

func (c resumeCommand) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		halts, err := d.Halts(a.ctx)
		if err != nil {
			return err
		}
		if len(halts) == 0 {
			return errors.New("nothing is halted")
		}
		for _, halt := range halts {
			if err := a.printf("Halted: %s.\nIf it resumes: %s.\n\n", halt.Cause, halt.Consequence); err != nil {
				return err
			}
		}
		if !c.Yes && !a.confirm("Type yes to resume:") {
			return errors.New("not resumed")
		}
		for _, halt := range halts {
			if err := halt.Resume(a.ctx, c.Signature.operator()); err != nil {
				return err
			}
		}
		return a.printf("Resumed.\n")
	})
}

func (a *app) confirm(question string) bool {
	a.note("%s", question)
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is no
	return strings.EqualFold(strings.TrimSpace(answer), "yes")
}
