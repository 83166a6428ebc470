package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"time"
)

const rounds, objects, watchers, events = 5, 3000, 100, 200

// A work runs in namespaces that the round's earlier works have filled.
type work struct {
	name string
	// Against peer B, not A.
	needsConversion bool
	// How many units each call stands for.
	units int
	run   func(s *server, namespace string) []time.Duration
}

func list(version string, count int, part string) func(*server, string) []time.Duration {
	return func(s *server, namespace string) []time.Duration {
		return parallel(count, 1, func(int) { s.expect("GET", flunders(version, namespace)+"?resourceVersion=0", "", 200, part, objects) })
	}
}

var works = []work{
	{"Create", false, 1, func(s *server, namespace string) []time.Duration { return s.create(namespace, objects, inFlight) }},
	{"Get", false, 1, func(s *server, namespace string) []time.Duration {
		return parallel(objects, inFlight, func(index int) {
			s.expect("GET", fmt.Sprint(flunders("v1alpha1", namespace), "/", index), "", 200, `"uid"`, 1)
		})
	}},
	{"List of 3,000", false, 1, list("v1alpha1", 10, `"uid"`)},
	{"First list in the other version", true, 1, list("v1beta1", 1, `"flunderReference"`)},
	{"Later lists in the other version", true, 1, list("v1beta1", 10, `"flunderReference"`)},
	{"Create in the other version", true, 1, func(s *server, namespace string) []time.Duration {
		return parallel(1000, inFlight, func(index int) {
			object := strings.Replace(flunder(index, `"flunderReference":"x","referenceType":"Flunder"`), "v1alpha1", "v1beta1", 1)
			s.expect("POST", flunders("v1beta1", namespace+"b"), object, 201, `"flunderReference"`, 1)
		})
	}},
	{"Apply of one field", false, 1, func(s *server, namespace string) []time.Duration {
		return parallel(1000, inFlight, func(index int) {
			s.expect("PATCH", fmt.Sprint(flunders("v1alpha1", namespace), "/", index, "?fieldManager=b&force=true"), flunder(index, `"reference":"changed"`), 200, "changed", 1)
		})
	}},
	{"Watch event", false, watchers, watchEvents},
}

// makeNamespaces makes those that a round's works use.
func (s *server) makeNamespaces(round int) {
	for _, suffix := range []string{"", "b", "w"} {
		s.namespace(fmt.Sprint(round, suffix))
	}
}

// The watches are open before it starts, so that their handshakes are not counted.
func watchEvents(s *server, namespace string) []time.Duration {
	defer s.readers.Wait()
	return s.create(namespace+"w", events, 1)
}

func openWatches(s *server, namespace string) {
	for range watchers {
		response := must(newClient(false).Do(s.request("GET", flunders("v1alpha1", namespace+"w")+"?watch=true&resourceVersion=0", "")))
		s.readers.Go(func() {
			defer response.Body.Close()
			for lines, seen := bufio.NewReader(response.Body), 0; seen < events; seen++ {
				if line := must(lines.ReadString('\n')); !strings.Contains(line, fmt.Sprintf(`"name":"%d"`, seen)) {
					panic("an event is out of order: " + line)
				}
			}
		})
	}
}

// A row holds one figure of the peer, and of us on each store.
type row struct {
	name    string
	figures [3]samples
}

func (r *row) ratio(ours int) float64 { return r.figures[0].median() / r.figures[ours].median() }

type table []*row

func (t *table) add(name string, column int, value float64) {
	for _, known := range *t {
		if known.name == name {
			known.figures[column] = append(known.figures[column], value)
			return
		}
	}
	*t = append(*t, &row{name: name})
	t.add(name, column, value)
}

func compare() {
	a, b, floor := startPeer("A", false), startPeer("B", true), startFloor()
	ours := []*server{startWardle("Embedded", ""), startWardle("On etcd", "ETCD")}
	var cpu, rates, medians, tails, others table
	var floors samples
	each := func(name string, measure func(*server) float64) {
		for column, s := range append([]*server{a}, ours...) {
			others.add(name, column, measure(s))
		}
	}
	each("Memory, idle (MiB)", (*server).settledMiB)
	each("Of which private (MiB)", func(s *server) float64 { return s.memoryMiB("RssAnon") })
	for round := range rounds {
		for _, s := range append(ours, a, b) {
			s.makeNamespaces(round)
		}
		namespace := fmt.Sprint("n", round)
		b.create(namespace, objects, inFlight)
		for index, w := range works {
			for column, s := range append([]*server{map[bool]*server{false: a, true: b}[w.needsConversion]}, ours...) {
				if w.units == watchers {
					openWatches(s, namespace)
				}
				began, before := time.Now(), s.cpuMicroseconds()
				latencies := w.run(s, namespace)
				units := float64(len(latencies) * w.units)
				cpu.add(w.name, column, (s.cpuMicroseconds()-before)/units)
				rates.add(w.name, column, units/time.Since(began).Seconds())
				medians.add(w.name, column, latencies[len(latencies)/2].Seconds()*1000)
				tails.add(w.name, column, latencies[len(latencies)*99/100].Seconds()*1000)
			}
			if round+index == 0 {
				each("Memory, 3,000 objects (MiB)", (*server).residentMiB)
				for range rounds {
					each("Restart, 3,000 objects (ms)", (*server).restart)
				}
				for _, s := range append(ours, a) {
					s.await("POST", flunders("v1alpha1", "default")+"?dryRun=All", flunder("bad", ""), 403)
				}
			}
		}
		floors = append(floors, floor.cpuFor(func() []time.Duration {
			return parallel(objects, inFlight, func(int) { floor.expect("GET", "/livez", "", 200, "ok", 1) })
		}))
	}

	printRatios("CPU for each (µs)", "kube-apiserver", cpu)
	printRatios("", "kube-apiserver", others)
	printHeader("Operations a second; p50 and p99 latency (ms)", "kube-apiserver", "Embedded", "On etcd")
	for index, rate := range rates {
		cells := []string{rate.name}
		for column := range 3 {
			cells = append(cells, fmt.Sprintf("%s; %s, %s", brief(rate.figures[column].median()), brief(medians[index].figures[column].median()), brief(tails[index].figures[column].median())))
		}
		printRow(cells...)
	}
	fmt.Printf("\nThe floor: %s µs.\n", floors)
	must(0, os.WriteFile(root+"/target/performance.svg", []byte(chart(append(cpu, others...))), 0o644))
}

func printRatios(title, peer string, t table) {
	printHeader(title, peer, "Embedded", "On etcd")
	for _, r := range t {
		printRow(r.name, r.figures[0].String(), fmt.Sprintf("%s, **%.1f×**", r.figures[1], r.ratio(1)), fmt.Sprintf("%s, **%.1f×**", r.figures[2], r.ratio(2)))
	}
	fmt.Println()
}
