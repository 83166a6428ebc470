package main

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const projects = "/apis/projects.example.com/v1/projects"

// computed compares the projects plugin with a stored resource.
func computed() {
	s := startOurs("Ours", "", "projects", "wardle")
	s.kubectl("create clusterrole projects --verb get,list --resource namespaces,projects", "")
	s.kubectl("create clusterrolebinding projects --clusterrole projects --user bench", "")
	admin, made := s.as("admin"), 4
	grow := func(count int) {
		first := made
		parallel(count-first, inFlight, func(index int) {
			admin.expect("POST", "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":"p%d"}}`, first+index), 201, `"uid"`, 1)
		})
		made = count
	}
	get := func(path string, count, atOnce int) float64 {
		// For 3 s after a change of namespace, the server shares its threads among tenants, which has a cost of its own.
		s.expect("GET", path+"4", "", 200, `"uid"`, 1)
		time.Sleep(3100 * time.Millisecond)
		return s.cpuFor(func() []time.Duration {
			return parallel(count, atOnce, func(index int) { s.expect("GET", fmt.Sprint(path, 4+index%900), "", 200, `"uid"`, 1) })
		})
	}
	// A selector that no earlier list had leaves the server nothing to compare the answer with.
	lists := 0
	list := func(isNew bool) samples {
		return repeat(func(int) float64 {
			return s.cpuFor(func() []time.Duration {
				return parallel(50000/made, 1, func(int) {
					if isNew {
						lists++
					}
					s.expect("GET", fmt.Sprint(projects, "?labelSelector=!l", lists), "", 200, `"uid"`, made)
				})
			}) / 1000
		})
	}
	grow(999)
	namespace := s.namespace("stored", 0)
	made++
	s.create(namespace, 1000, inFlight)
	printHeader("Get, µs CPU", "A stored Flunder", "A Project", "Ratio")
	for _, load := range []struct{ count, atOnce int }{{20000, inFlight}, {5000, 1}} {
		var stored, own, ratios samples
		for round := range rounds {
			stored = append(stored, get(flunders("v1alpha1", namespace)+"/", load.count, load.atOnce))
			own = append(own, get(projects+"/p", load.count, load.atOnce))
			ratios = append(ratios, own[round]/stored[round])
		}
		printRow(fmt.Sprint(load.atOnce, " at a time"), stored.String(), own.String(), ratios.String())
	}
	few := []samples{list(true), list(false)}
	grow(10000)
	fmt.Println()
	printHeader("List of Projects, ms CPU", "1,000", "10,000", "Ratio")
	for index, name := range []string{"The first", "A repeated one"} {
		many := list(index == 0)
		printRow(name, few[index].String(), many.String(), brief(many.median()/few[index].median()))
	}
	fmt.Println()
	cleanUp()
	stalledSource()
}

// stalledSource times requests for stored objects, while 200 of the same user's wait for a source that never answers.
func stalledSource() {
	s := startOurs("Ours", "", "wardle")
	source := must(net.Listen("tcp", "127.0.0.1:0"))
	defer source.Close()
	var isStalled atomic.Bool
	go http.Serve(source, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		for isStalled.Load() && request.Context().Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}))
	s.plugin(fmt.Sprintf("install %s --set url=http://%s --set metrics.m=m --allow-host %[2]s", component("prometheus-metrics"), source.Addr()))
	s.kubectl("create clusterrolebinding metrics --clusterrole cluster-admin --user bench", "")
	var rows [2][4]samples
	for round := range 2 * rounds {
		var waiting sync.WaitGroup
		isStalled.Store(round%2 == 1)
		for index := 0; isStalled.Load() && index < 200; index++ {
			waiting.Go(func() {
				for isStalled.Load() {
					s.try("GET", fmt.Sprint("/apis/external.metrics.k8s.io/v1beta1/namespaces/default/m?labelSelector=a%3D", index), "")
				}
			})
		}
		namespace := s.namespace("s", round)
		time.Sleep(time.Second)
		creates := s.create(namespace, 1000, 1)
		gets := parallel(10000, 1, func(int) { s.expect("GET", flunders("v1alpha1", namespace)+"/1", "", 200, `"uid"`, 1) })
		for column, latency := range []time.Duration{gets[len(gets)/2], gets[len(gets)*99/100], creates[len(creates)/2], creates[len(creates)*99/100]} {
			rows[round%2][column] = append(rows[round%2][column], float64(latency.Microseconds()))
		}
		isStalled.Store(false)
		waiting.Wait()
	}
	printHeader("Latency of stored objects, µs", "Get, median", "Get, 99%", "Create, median", "Create, 99%")
	for index, name := range []string{"With nothing else", "With 200 requests stalled"} {
		printRow(name, rows[index][0].String(), rows[index][1].String(), rows[index][2].String(), rows[index][3].String())
	}
}
