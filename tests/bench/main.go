// Command bench measures us against kube-apiserver, and against our own growth. docs/reference/performance.md has the method.
// Its arguments pick some of the parts. It prints Markdown.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
)

var parts = []struct {
	name string
	run  func()
}{
	{"compare", compare}, {"aggregated", aggregated}, {"objects", manyObjects}, {"fischers", manyFischers}, {"plugins", manyPlugins},
	{"watchers", manyWatchers}, {"growth", growth}, {"bursts", bursts}, {"fairness", fairness}, {"languages", languages}, {"operators", operators}, {"computed", computed},
	{"go-builds", goBuilds}, {"go", goPlugins}, {"workloads", workloads}, {"soak", soak},
}

func main() {
	asked := os.Args[1:]
	if slices.Contains(asked, "webhooks") {
		serveWebhooks(asked[1], asked[2])
		return
	}
	if slices.Contains(asked, "noise") {
		makeNoise(asked[1], asked[2])
		return
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	go func() {
		<-interrupted
		cleanUp()
		os.Exit(1)
	}()
	defer cleanUp()
	ran := 0
	for _, part := range parts {
		if len(asked) == 0 || slices.Contains(asked, part.name) {
			fmt.Println()
			part.run()
			cleanUp()
			ran++
		}
	}
	if ran < len(asked) {
		panic("no such part among: " + strings.Join(asked, " "))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	printRow(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

// brief keeps three figures, or all the whole ones.
func brief(value float64) string {
	if value >= 99.5 || value <= -99.5 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

type samples []float64

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s samples) String() string {
	if len(s) == 1 {
		return brief(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", brief(s.median()), brief(slices.Min(s)), brief(slices.Max(s)))
}

func repeat(measure func(round int) float64) (all samples) {
	for round := range rounds {
		all = append(all, measure(round))
	}
	return all
}
