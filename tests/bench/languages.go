package main

import (
	"fmt"
	"time"
)

func (s *server) createFlags(namespace string, count, atOnce int) []time.Duration {
	return parallel(count, atOnce, func(index int) {
		flag := fmt.Sprintf(`{"apiVersion":"flags.example.com/v1","kind":"Flag","metadata":{"name":"f%d"},"spec":{}}`, index)
		s.expect("POST", "/apis/flags.example.com/v1/namespaces/"+namespace+"/flags", flag, 201, `"changedBy":"bench"`, 1)
	})
}

// languages compares a create's cost with each way to write its rules. The servers take turns.
func languages() {
	plain := startOurs("A Flunder, as a CRD with a CEL rule", "")
	plain.define(crds)
	ways := []struct {
		server  *server
		create  func(s *server, namespace string, count, atOnce int) []time.Duration
		figures samples
	}{
		{server: plain, create: (*server).create},
		{server: startOurs("A Flunder, with wardle alone", "", "wardle"), create: (*server).create},
		{server: startWardle("A Flunder, with both plugins", ""), create: (*server).create},
		{server: startOurs("A Flag, in JavaScript", "", "feature-flags"), create: (*server).createFlags},
		{server: startOurs("A Flag, in Python", "", "flags-python"), create: (*server).createFlags},
		{server: startPeer("A Flunder on kube-apiserver, with CEL", false), create: (*server).create},
		{server: startPeer("A Flunder on kube-apiserver, with webhooks", true), create: (*server).create},
	}
	for round := range rounds {
		for index, way := range ways {
			namespace := way.server.namespace(round)
			figure := way.server.cpuFor(func() []time.Duration { return way.create(way.server, namespace, 2000, inFlight) })
			ways[index].figures = append(way.figures, figure)
		}
	}
	printHeader("What is created", "CPU for each (µs)", "Memory (MiB)")
	for _, way := range ways {
		printRow(way.server.name, way.figures.String(), brief(way.server.settledMiB()))
	}
}
