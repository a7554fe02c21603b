package envelope

import "slices"

// Topics are the topics of one deployment.
type Topics struct {
	Commands, Occurrences        string // in
	Results, Events, DeadLetters string // out
	Checkpoints, Calls           string // internal: what has been published, and which external calls were begun
}

// IsOutput reports whether the topic is one that only the deployment writes.
func (t Topics) IsOutput(topic string) bool {
	return slices.Contains([]string{t.Results, t.Events, t.DeadLetters, t.Checkpoints, t.Calls}, topic)
}

// TopicsOf returns the topics of the deployment with this name.
func TopicsOf(name string) Topics {
	return Topics{
		Commands: name + ".commands", Occurrences: name + ".occurrences",
		Results: name + ".results", Events: name + ".events", DeadLetters: name + ".dead-letters",
		Checkpoints: name + ".checkpoints", Calls: name + ".calls",
	}
}
