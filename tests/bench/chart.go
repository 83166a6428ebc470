package main

import (
	"fmt"
	"strings"
)

// chart draws each row's two ratios as bars, in SVG.
func chart(rows table) string {
	const left, width, top, step = 230.0, 430.0, 56.0, 36.0
	stores := []struct{ name, colour string }{{"Embedded store", "#1f6fb2"}, {"On etcd", "#e0a030"}}
	highest, bottom := 1.0, top+step*float64(len(rows))
	for _, r := range rows {
		highest = max(highest, r.ratio(1), r.ratio(2))
	}
	var svg strings.Builder
	draw := func(format string, values ...any) { fmt.Fprintf(&svg, format+"\n", values...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%.0f" font-family="sans-serif" font-size="12" fill="#222">`, bottom+10)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="10" y="22" font-size="15" font-weight="bold">How many times less CPU, memory or time than kube-apiserver</text>`)
	for index, store := range stores {
		x := left + 130*float64(index)
		draw(`<rect x="%.0f" y="34" width="12" height="12" fill="%s"/><text x="%.0f" y="44">%s</text>`, x, store.colour, x+17, store.name)
	}
	for line, r := range rows {
		y := top + step*float64(line)
		name, _, _ := strings.Cut(r.name, " (")
		draw(`<text x="%.0f" y="%.0f" text-anchor="end">%s</text>`, left-8, y+18, name)
		for index, store := range stores {
			length, y := width*r.ratio(index+1)/highest, y+14*float64(index)
			draw(`<rect x="%.0f" y="%.0f" width="%.1f" height="13" fill="%s"/><text x="%.0f" y="%.0f">%.1f×</text>`, left, y, length, store.colour, left+length+4, y+11, r.ratio(index+1))
		}
	}
	return svg.String() + "</svg>\n"
}
