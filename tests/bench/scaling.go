package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// A report has a row for each figure, and a column for each size.
type report struct {
	names []string
	cells map[string][]string
}

func (r *report) add(name string, figure ...float64) {
	if r.cells == nil {
		r.cells = map[string][]string{}
	}
	if r.cells[name] == nil {
		r.names = append(r.names, name)
	}
	r.cells[name] = append(r.cells[name], samples(figure).String())
}

func (r *report) print(header ...string) {
	printHeader(header...)
	for _, name := range r.names {
		printRow(append([]string{name}, r.cells[name]...)...)
	}
}

func (s *server) cpuForGets(path, part string, count int) samples {
	return repeat(func(int) float64 {
		return s.cpuFor(func() []time.Duration {
			return parallel(20, 1, func(int) { s.expect("GET", path, "", 200, part, count) })
		})
	})
}

// cpuInTurn has the servers take turns at `work`, so that a change in the machine's speed touches them all alike.
func cpuInTurn(servers []*server, work func(s *server, namespace string) []time.Duration) []samples {
	figures := make([]samples, len(servers))
	for round := range rounds {
		for index, s := range servers {
			namespace := s.namespace(round)
			figures[index] = append(figures[index], s.cpuFor(func() []time.Duration { return work(s, namespace) }))
		}
	}
	return figures
}

func cpuForCreatesInTurn(servers []*server, count, atOnce int) []samples {
	return cpuInTurn(servers, func(s *server, namespace string) []time.Duration { return s.create(namespace, count, atOnce) })
}

// settledMiB gives the allocator time to return what is free.
func (s *server) settledMiB() float64 {
	time.Sleep(3 * time.Second)
	return s.residentMiB()
}

func manyObjects() {
	var r report
	for _, count := range []int{10_000, 100_000, 1_000_000} {
		s, path := startWardle("Objects", ""), flunders("v1alpha1", "default")
		s.create(s.namespace("warm"), 500, inFlight)
		idle := s.settledMiB()
		s.create("default", count-10, inFlight)
		parallel(10, 1, func(index int) {
			s.expect("POST", path, strings.Replace(flunder(fmt.Sprint("rare", index), ""), `"name"`, `"labels":{"rare":"yes"},"name"`, 1), 201, `"uid"`, 1)
		})
		size := float64(len(s.expect("GET", path+"/1", "", 200, `"uid"`, 1)))
		r.add("An object's JSON (bytes)", size)
		r.add("Memory for each, just written (bytes)", (s.settledMiB()-idle)*mib/float64(count))
		r.add("Start (ms)", repeat(func(int) float64 { return s.restart() })...)
		s.create(s.namespace("warm-again"), 500, inFlight)
		var listBytes int64
		r.add("The first list after a start (ms CPU)", s.cpuFor(func() []time.Duration {
			return parallel(1, 1, func(int) { listBytes = int64(len(s.expect("GET", path, "", 200, `"uid"`, count))) })
		})/1000)
		r.add("Memory for each, after a start and a list (bytes)", (s.settledMiB()-idle)*mib/float64(count))

		var first struct{ Metadata struct{ Continue string } }
		must(0, json.Unmarshal(s.expect("GET", fmt.Sprint(path, "?limit=", count/2), "", 200, `"uid"`, count/2), &first))
		r.add("A first page of 500 (µs CPU)", s.cpuForGets(path+"?limit=500", `"uid"`, 500)...)
		r.add("A later page of 500 (µs CPU)", s.cpuForGets(path+"?limit=500&continue="+first.Metadata.Continue, `"uid"`, 500)...)
		r.add("A list of 10 by label (µs CPU)", s.cpuForGets(path+"?labelSelector=rare%3Dyes", `"uid"`, 10)...)
		before := s.settledMiB()
		s.forgetPeak()
		parallel(20, 20, func(int) {
			if got := s.size(path); got != listBytes {
				fail("a list has %d bytes, and the first had %d", got, listBytes)
			}
		})
		r.add("Twenty lists at once: the peak's growth (MiB)", s.memoryMiB("VmHWM")-before)
		r.add("One copy (MiB)", size*float64(count)/mib)
	}
	r.print("Objects", "10,000", "100,000", "1,000,000")
}

func manyFischers() {
	var r report
	var servers []*server
	for _, count := range []int{100, 1000} {
		s := startWardle("Fischers", "")
		parallel(count-1, inFlight, func(index int) {
			s.expect("POST", fischers, fischer(fmt.Sprint("f", index), fmt.Sprint("bad", index)), 201, `"uid"`, 1)
		})
		servers = append(servers, s)
	}
	for _, figures := range cpuForCreatesInTurn(servers, 2000, inFlight) {
		r.add("A create (µs CPU)", figures...)
	}
	r.print("Fischers", "100", "1,000")
}

// variant writes a component that differs from every other, so that no compiled code is shared.
func (s *server) variant(name string, mark int) string {
	path := fmt.Sprint(s.dir, "/variant.wasm")
	must(0, os.WriteFile(path, append(must(os.ReadFile(component(name))), 0, 4, 1, 'x', byte(mark), byte(mark>>8)), 0o600))
	return path
}

func manyPlugins() {
	var r report
	s, installed := startWardle("Plugins", ""), 0
	idle, idleAnonymous := s.settledMiB(), s.memoryMiB("RssAnon")
	install := func(int) float64 {
		installed++
		began := time.Now()
		s.plugin(fmt.Sprintf("install %s --name p%d --set group=g%[2]d.example.com", s.variant("wardle", installed), installed))
		return time.Since(began).Seconds() * 1000
	}
	for _, count := range []int{50, 500} {
		for installed < count {
			install(0)
		}
		r.add("Memory for each (KiB)", (s.settledMiB()-idle)*1024/float64(count))
		r.add("Of which private memory (KiB)", (s.memoryMiB("RssAnon")-idleAnonymous)*1024/float64(count))
		var installs samples
		first := map[string]samples{}
		paths := []string{"/apis", "/openapi/v3", "/openapi/v3/apis/g1.example.com/v1beta1"}
		for range rounds {
			installs = append(installs, install(0))
			for _, path := range paths {
				first[path] = append(first[path], s.cpuFor(func() []time.Duration { return parallel(1, 1, func(int) { s.await("GET", path, "", 200) }) }))
			}
		}
		r.add("Installing one more, with its compile (ms)", installs...)
		for index, name := range []string{"Discovery", "The OpenAPI index", "One group's OpenAPI"} {
			r.add(name+", first after a change (µs CPU)", first[paths[index]]...)
		}
		r.add("Discovery, again (µs CPU)", s.cpuForGets("/apis", `"name":"g1.example.com"`, 1)...)
	}
	r.print("Plugins", "50", "500")
}

func manyWatchers() {
	var r report
	var servers []*server
	for _, count := range []int{500, 5000} {
		s := startWardle("Watchers", "")
		for index := range count {
			path := []string{flunders("v1alpha1", fmt.Sprint("other", index)) + "?", fmt.Sprint("/apis/wardle.k8s.io/v1alpha1/flunders?fieldSelector=metadata.name=other", index, "&")}[index%2]
			if index < 10 {
				path = "/apis/wardle.k8s.io/v1alpha1/flunders?"
			}
			response := must(s.client.Do(s.request("GET", path+"watch=true", "")))
			if response.StatusCode != 200 {
				panic(response.Status)
			}
			go func() { _, _ = io.Copy(io.Discard, response.Body) }()
		}
		servers = append(servers, s)
	}
	for _, figures := range cpuForCreatesInTurn(servers, 300, 1) {
		r.add("A serial create that ten of them see (µs CPU)", figures...)
	}
	r.print("Watchers", "500", "5,000")
}
