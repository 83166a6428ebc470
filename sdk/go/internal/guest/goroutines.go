package guest

import (
	"runtime"
	"strings"
)

// The times that goroutines get to run, to see whether they end.
const yields = 100

// Goroutines tells the goroutines that have been started since it was last asked.
type Goroutines struct {
	count int
	known map[string]bool
}

// Left says where each goroutine was started that is new, and that does not end when it is given the chance.
func (g *Goroutines) Left() (places []string) {
	for turn := 0; runtime.NumGoroutine() > max(g.count, 1); turn++ {
		if turn == yields {
			return g.note()
		}
		runtime.Gosched()
	}
	return nil
}

func (g *Goroutines) note() (places []string) {
	dump := make([]byte, 256<<10)
	earlier := g.known
	g.count, g.known = runtime.NumGoroutine(), map[string]bool{}
	// The first is this one. Each begins "goroutine 7 [", and ends "created by F in goroutine 1\n\tFILE:LINE +0x2".
	for _, stack := range strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")[1:] {
		id, _, _ := strings.Cut(stack, " [")
		g.known[id] = true
		_, origin, _ := strings.Cut(stack, "\ncreated by ")
		function, file, _ := strings.Cut(origin, "\n\t")
		function, _, _ = strings.Cut(function, " in goroutine")
		file, _, _ = strings.Cut(file, " +0x")
		if !earlier[id] {
			places = append(places, function+" at "+strings.TrimSpace(file))
		}
	}
	return places
}
