package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

const (
	namespacesPath  = "/api/v1/namespaces"
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	bindingsPath    = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
	mapsPath        = "/api/v1/namespaces/default/configmaps"
)

// A job prepares a fresh server for a size, and returns the work to measure.
type job struct {
	name    string
	size    int
	prepare func(s *server, size int) (work func())
}

func (s *server) createAll(path string, count int, body func(index int) string) {
	parallel(count, inFlight, func(index int) { s.await("POST", path, body(index), 201) })
}

func named(index int) string { return fmt.Sprintf(`{"metadata":{"name":"n%d"}}`, index) }

func binding(index int) string {
	return fmt.Sprintf(`{"metadata":{"name":"n%d"},"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"ClusterRole","name":"view"},"subjects":[{"kind":"User","name":"u%[1]d"}]}`, index)
}

// wideSchema has so many described fields, in objects of ten.
func wideSchema(fields int) string {
	object := func(count int, each string) string {
		var properties []string
		for index := range count {
			properties = append(properties, fmt.Sprintf(`"field%d":%s`, index, each))
		}
		return `{"type":"object","properties":{` + strings.Join(properties, ",") + `}}`
	}
	return object(fields/10, object(10, `{"type":"string","maxLength":63,"pattern":"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$","description":"`+strings.Repeat("A word. ", 8)+`"}`))
}

func (s *server) defineAll(count int, schema string) {
	parallel(count, 8, func(index int) {
		s.await("POST", definitionsPath, definition(fmt.Sprint("K", index), schema), 201)
		s.await("GET", fmt.Sprintf("/apis/example.com/v1/k%ds", index), "", 200)
	})
}

// deleteOwner makes an owner with so many dependents, and returns what deletes it in the foreground.
func (s *server) deleteOwner(name string, dependents int) func() {
	var owner struct{ Metadata struct{ UID string } }
	must(0, json.Unmarshal(s.expect("POST", mapsPath, fmt.Sprintf(`{"metadata":{"name":%q}}`, name), 201, `"uid"`, 1), &owner))
	s.createAll(mapsPath, dependents, func(index int) string {
		return fmt.Sprintf(`{"metadata":{"name":"%s-%d","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":%[1]q,"uid":%[3]q,"blockOwnerDeletion":true}]}}`, name, index, owner.Metadata.UID)
	})
	return func() {
		s.await("DELETE", mapsPath+"/"+name+"?propagationPolicy=Foreground", "", 200)
		s.awaitSlowly(mapsPath+"/"+name, 404)
	}
}

// awaitSlowly asks so seldom that its own cost does not count.
func (s *server) awaitSlowly(path string, code int) {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if got, _ := s.try("GET", path, ""); got == code {
			return
		}
	}
	panic(fmt.Sprint(path, " never gives ", code))
}

var jobs = []job{
	{"Create namespaces", 1000, func(s *server, size int) func() {
		return func() { s.createAll(namespacesPath, size, named) }
	}},
	{"Delete namespaces", 1000, func(s *server, size int) func() {
		s.createAll(namespacesPath, size, named)
		return func() {
			parallel(size, inFlight, func(index int) { s.await("DELETE", fmt.Sprint(namespacesPath, "/n", index), "", 200) })
			parallel(size, 1, func(index int) { s.awaitSlowly(fmt.Sprint(namespacesPath, "/n", index), 404) })
		}
	}},
	{"Create bindings, and use each at once", 1000, func(s *server, size int) func() {
		other := s.as("bench")
		return func() {
			parallel(size, 8, func(index int) {
				s.await("POST", bindingsPath, binding(index), 201)
				other.await("GET", "/apis", "", 200)
			})
		}
	}},
	{"Create CRDs, and use each at once", 100, func(s *server, size int) func() {
		return func() { s.defineAll(size, wideSchema(50)) }
	}},
	{"Delete an owner of dependents", 10_000, func(s *server, size int) func() { return s.deleteOwner("owner", size) }},
	{"List objects twenty times", 10_000, func(s *server, size int) func() {
		s.createAll(mapsPath, size, named)
		list := func(int) { s.expect("GET", mapsPath, "", 200, `"uid"`, size) }
		list(0)
		return func() { parallel(20, 1, list) }
	}},
}

func growth() {
	printHeader("Work", "Size", "CPU (ms)", "At ten times the size")
	for _, each := range jobs {
		var figures [2]samples
		for range 3 {
			for index, size := range []int{each.size, 10 * each.size} {
				s := startOurs(each.name, "").as("admin")
				work := each.prepare(s, size)
				figures[index] = append(figures[index], s.cpuFor(func() []time.Duration { return parallel(1, 1, func(int) { work() }) })/1000)
				cleanUp()
			}
		}
		printRow(each.name, fmt.Sprint(each.size), figures[0].String(), withRatio(figures[1], figures[0]))
	}
}

func bursts() {
	printHeader("Memory (MiB)", "Before", "Peak", "Ten seconds later")
	smallMaps := `{"apiVersion":"example.com/v1","kind":"Open","metadata":{"name":"o"},"spec":[` + strings.Repeat(`{"a":1},`, 360_000) + `{}]}`
	for _, burst := range []struct {
		name string
		run  func(s *server)
	}{
		{"Eight bodies of 2.9 MB of small maps", func(s *server) {
			s.await("POST", definitionsPath, definition("Open", `{"x-kubernetes-preserve-unknown-fields":true}`), 201)
			parallel(8, 8, func(int) { s.await("POST", "/apis/example.com/v1/namespaces/default/opens", smallMaps, 413) })
		}},
		{"500 CRDs of 66 KB", func(s *server) { s.defineAll(500, wideSchema(390)) }},
		{"Twelve Unicode patterns, in use", func(s *server) {
			for index := range 12 {
				kind := fmt.Sprint("U", index)
				s.await("POST", definitionsPath, definition(kind, fmt.Sprintf(`{"type":"string","pattern":"^\\p{L}{1,%d}$"}`, 50+index)), 201)
				s.await("POST", fmt.Sprintf("/apis/example.com/v1/namespaces/default/u%ds", index), fmt.Sprintf(`{"apiVersion":"example.com/v1","kind":%q,"metadata":{"name":"u"},"spec":"é"}`, kind), 201)
			}
		}},
	} {
		s := startOurs(burst.name, "").as("admin")
		before := s.settledMiB()
		s.forgetPeak()
		burst.run(s)
		time.Sleep(10 * time.Second)
		printRow(burst.name, brief(before), brief(s.memoryMiB("VmHWM")), brief(s.residentMiB()))
		cleanUp()
	}

	s := startOurs("Idle", "").as("admin")
	s.createAll(namespacesPath, 100, named)
	parallel(100, 1, func(index int) {
		path := fmt.Sprint(namespacesPath, "/n", index)
		s.await("POST", path+"/configmaps", `{"metadata":{"name":"held","finalizers":["example.com/held"]}}`, 201)
		s.await("DELETE", path, "", 200)
	})
	time.Sleep(3 * time.Second)
	idle := s.cpuFor(func() []time.Duration { return parallel(10, 1, func(int) { time.Sleep(time.Second) }) })
	fmt.Printf("\nWith 100 namespaces stuck on finalizers, an idle second takes %s µs of CPU.\n", brief(idle))
}
