package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const convergedMark = `"observedGeneration":1`

var resourceVersion = regexp.MustCompile(`"resourceVersion":"(\d+)"`)

func pages(namespace string) string {
	return "/apis/bench.example.com/v1/namespaces/" + namespace + "/pages"
}

func page(name any, text string) string {
	return fmt.Sprintf(`{"apiVersion":"bench.example.com/v1","kind":"Page","metadata":{"name":"p%v"},"spec":{"text":%q}}`, name, text)
}

// converge creates Pages, and returns once a watch has shown that each one's status is written.
func (s *server) converge(namespace string, count int) {
	client := s.as(s.token).client
	open := func(from string) *http.Response {
		return must(client.Do(s.request("GET", pages(namespace)+"?watch=true&timeoutSeconds=600&resourceVersion="+from, "")))
	}
	watch := open("")
	go parallel(count, inFlight, func(index int) { s.expect("POST", pages(namespace), page(index, "x"), 201, `"uid"`, 1) })
	for done := 0; ; {
		var last []byte
		for lines := bufio.NewScanner(watch.Body); done < count && lines.Scan(); {
			last = append(last[:0], lines.Bytes()...)
			done += min(1, bytes.Count(last, []byte(convergedMark)))
		}
		watch.Body.Close()
		if done == count {
			return
		}
		// kube-apiserver ends a watch that falls behind a burst.
		version := resourceVersion.FindSubmatch(last)
		if version == nil {
			fail("%s: the watch ended after %d Pages: %.400s", s.name, done, last)
		}
		watch = open(string(version[1]))
	}
}

// startPagesOperator runs the controller-runtime operator, on a kube-apiserver that has the plugin's API as a CRD.
func startPagesOperator() *server {
	s := newServer("kube-apiserver, etcd and controller-runtime")
	build := exec.Command("go", "build", "-C", root+"/tests/clients/go", "-o", s.dir+"/operator", "./pages-operator")
	s.run(build)
	s.makeCertificate()
	s.launchKubeApiserver()
	s.kubectl("apply -f -", string(must(exec.Command(binary, "plugin", "inspect", component("pages"), "--crds").Output())))
	s.token = "admin"
	s.await("GET", pages("default"), "", 200)
	s.spawn(s.dir+"/operator", s.url+" admin")
	return s
}

func startPages(name, flags string) *server {
	s := startOurs(name, flags, "pages")
	s.token = "admin"
	return s
}

func operators() {
	const count = 1000
	var r report
	header := []string{"1,000 objects with two ConfigMaps each"}
	for _, start := range []func() *server{
		func() *server { return startPages("Ours, embedded", "") },
		func() *server { return startPages("Ours, with etcd", "ETCD") },
		startPagesOperator,
	} {
		s := start()
		s.converge(s.namespace("warm"), count/5)
		var seconds samples
		cpu := repeat(func(round int) float64 {
			namespace := s.namespace(round)
			time.Sleep(time.Second)
			before, began := s.cpuMicroseconds(), time.Now()
			s.converge(namespace, count)
			seconds = append(seconds, time.Since(began).Seconds())
			// The reconciles that the last writes bring count too.
			time.Sleep(time.Second)
			spent := s.cpuMicroseconds() - before
			s.expect("GET", "/api/v1/namespaces/"+namespace+"/configmaps", "", 200, `"text":"x"`, 2*count)
			return spent / 1e6
		})
		r.add("CPU over all processes, s", cpu...)
		r.add("Time until converged, s", seconds...)
		header = append(header, s.name)
		cleanUp()
	}
	r.print(header...)
	fmt.Println()
	settledOperator()
}

// metric adds up the series whose lines begin like this.
func (s *server) metric(start string) (total float64) {
	_, text := s.try("GET", "/metrics", "")
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, start) {
			total += must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64))
		}
	}
	return total
}

const reconcilesMetric = "controller_runtime_reconcile_total"

// restartedMiB starts the server afresh, so that it holds nothing that earlier work has left behind.
func (s *server) restartedMiB(isPaused bool, objects int) float64 {
	s.kubectl(fmt.Sprintf(`patch plugin pages --type merge -p {"spec":{"controllers":{"paused":%v}}}`, isPaused), "")
	s.restart()
	for !isPaused && s.metric(reconcilesMetric) < float64(objects) {
		time.Sleep(100 * time.Millisecond)
	}
	return s.settledMiB()
}

func settledOperator() {
	var r report
	for _, count := range []int{1, 1000, 10_000} {
		s := startPages("Ours", "")
		s.converge("default", count)
		r.add("Memory beyond that with the controller paused, MiB", repeat(func(int) float64 {
			paused := s.restartedMiB(true, count)
			return s.restartedMiB(false, count) - paused
		})...)
		writes := func() float64 { return s.metric(`apiserver_request_total{verb="P`) }
		written, before := writes(), s.cpuMicroseconds()
		time.Sleep(10 * time.Second)
		r.add("CPU of the whole server in 10 s, ms", (s.cpuMicroseconds()-before)/1000)
		r.add("Writes in 10 s", writes()-written)
		reconciled := s.metric(reconcilesMetric)
		s.expect("PATCH", pages("default")+"/p0?fieldManager=bench&force=true", page(0, "changed"), 200, `"changed"`, 1)
		time.Sleep(time.Second)
		s.expect("GET", "/api/v1/namespaces/default/configmaps/p0-body", "", 200, `"changed"`, 1)
		r.add("Reconciles after one object has changed", s.metric(reconcilesMetric)-reconciled)
		cleanUp()
	}
	r.print("A settled controller", "1 object", "1,000", "10,000")
}
