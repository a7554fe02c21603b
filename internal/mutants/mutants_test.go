package main

import "testing"

// A change to the product that loses a pattern shows here, long before anyone runs the mutants.
func TestEveryMutantStillApplies(t *testing.T) {
	t.Chdir("../..")
	for _, m := range mutants {
		if _, err := m.overlay(t.TempDir()); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}
