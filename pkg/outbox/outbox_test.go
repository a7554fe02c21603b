package outbox

import (
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	checkpoint := Checkpoint{Shipment: 5, Segments: []int64{1, 2}}
	for name, c := range map[string]struct {
		counted int64
		store   Standing
		want    string
	}{
		"in step":                        {5, Standing{Shipments: 5}, ""},
		"published, and not yet deleted": {4, Standing{Shipments: 4, Present: 2}, ""},
		"a relay went on meanwhile":      {5, Standing{Shipments: 9}, ""},
		"a published commit is missing":  {4, Standing{Shipments: 4, Present: 1}, "lacks commits"},
		"an older database":              {0, Standing{Shipments: 3, Present: 2}, "lacks commits"},
		"an older Kafka":                 {6, Standing{Shipments: 6}, "lost records"},
		"halted before":                  {5, Standing{Shipments: 5, Halted: "why"}, "why"},
	} {
		if got := judge(c.counted, checkpoint, c.store); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
