package main

import (
	"fmt"
	"slices"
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
	withRust := []*server{startOurs("A Flunder, with wardle alone", "", "wardle"), startWardle("A Flunder, with both plugins", "")}
	withFlags := []*server{startOurs("A Flag, in JavaScript", "", "feature-flags"), startOurs("A Flag, in Python", "", "flags-python")}
	peers := []*server{startPeer("A Flunder on kube-apiserver, with CEL", false), startPeer("A Flunder on kube-apiserver, with webhooks", true)}
	servers := slices.Concat([]*server{plain}, withRust, withFlags, peers)
	figures := cpuInTurn(servers, func(s *server, namespace string) []time.Duration {
		if slices.Contains(withFlags, s) {
			return s.createFlags(namespace, 2000, inFlight)
		}
		return s.create(namespace, 2000, inFlight)
	})
	printHeader("What is created", "CPU for each (µs)", "Memory (MiB)")
	for index, s := range servers {
		printRow(s.name, figures[index].String(), brief(s.settledMiB()))
	}
}
