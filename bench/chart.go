package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart draws each row's median as a bar, and its slowest to fastest run as a line, all to one
// scale. It has no background, and its colours are middle tones that show on white and on black.
func chart(rows []row) string {
	const (
		width, left, longest, pitch = 800, 300, 410.0, 26
		ink, ours, theirs           = "#7a828c", "#2f81f7", "#a9b1ba"
	)
	var top float64
	for _, r := range rows {
		top = max(top, slices.Max(r.sorted(rate)))
	}
	x := func(rate float64) float64 { return left + longest*rate/top }

	var b strings.Builder
	y := 20
	fmt.Fprintf(&b, `<text x="8" y="%d">Commands a second: the median, with a line from the slowest run to the fastest</text>`+"\n", y)
	for i, r := range rows {
		if i == 0 || r.mix != rows[i-1].mix {
			y += pitch + 8
			fmt.Fprintf(&b, `<text x="8" y="%d" font-weight="bold" font-size="15">%s</text>`+"\n", y, r.mix)
		}
		y += pitch
		colour, rates := theirs, r.sorted(rate)
		if r.subject.program == processor {
			colour = ours
		}
		slowest, fastest := x(rates[0]), x(rates[len(rates)-1])
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(r.subject.String()))
		fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/>`, left, y-14, x(r.median(rate))-left, colour)
		fmt.Fprintf(&b, `<path d="M%.1f %dv8m0 -4H%.1fm0 -4v8" fill="none" stroke="#d9620f" stroke-width="1.5"/>`, slowest, y-9, fastest)
		fmt.Fprintf(&b, `<text x="%.1f" y="%d">%.0f</text>`+"\n", fastest+8, y, r.median(rate))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="sans-serif" font-size="13" fill="%s">`+"\n<title>Commands a second, by subject</title>\n%s</svg>\n", width, y+16, ink, &b)
}
