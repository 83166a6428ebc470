package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// soak runs every verb, with watches and plugins coming and going. What is meant to pile up for a while expires sooner.
func soak() {
	const minutes = 10
	s := startWardle("Soak", "--event-ttl=1m --watch-history=1m")
	ctx, stop := context.WithTimeout(context.Background(), minutes*time.Minute)
	defer stop()
	var loops sync.WaitGroup
	var requests, installs atomic.Int64
	loop := func(pause time.Duration, step func(turn int)) {
		loops.Go(func() {
			for turn := 0; ctx.Err() == nil; turn++ {
				step(turn)
				time.Sleep(pause)
			}
		})
	}
	for writer := range 8 {
		loop(40*time.Millisecond, func(turn int) {
			name, path := fmt.Sprint("w", writer, "-", turn), flunders("v1alpha1", "default")
			s.expect("POST", path, flunder(name, `"reference":"x"`), 201, `"uid"`, 1)
			s.expect("PATCH", path+"/"+name+"?fieldManager=b&force=true", flunder(name, `"reference":"changed"`), 200, "changed", 1)
			s.expect("GET", flunders("v1beta1", "default")+"/"+name, "", 200, `"flunderReference"`, 1)
			s.expect("GET", path+"?fieldSelector=metadata.name="+name, "", 200, `"uid"`, 1)
			s.expect("DELETE", path+"/"+name, "", 200, "Success", 1)
			requests.Add(5)
		})
		loop(0, func(turn int) {
			client := newClient(turn%2 == 0)
			defer client.CloseIdleConnections()
			response := must(client.Do(s.request("GET", flunders("v1beta1", "default")+"?watch=true&timeoutSeconds=2", "")))
			defer response.Body.Close()
			if strings.Contains(string(must(io.ReadAll(response.Body))), `"ERROR"`) {
				panic("a watch failed")
			}
		})
	}
	loop(200*time.Millisecond, func(turn int) {
		s.plugin("install " + s.variant("wardle", turn%3))
		s.plugin("install " + component("liens") + " --grant")
		s.plugin("remove liens")
		installs.Add(2)
	})
	printHeader("Minute", "Requests", "Installs and upgrades", "Memory (MiB)", "Descriptors", "Data directory (MiB)")
	for minute := 2; minute <= minutes; minute += 2 {
		time.Sleep(2*time.Minute - time.Second)
		printRow(fmt.Sprint(minute), fmt.Sprint(requests.Load()), fmt.Sprint(installs.Load()), brief(s.residentMiB()), brief(s.descriptors()), brief(s.diskMiB()))
	}
	loops.Wait()
}
