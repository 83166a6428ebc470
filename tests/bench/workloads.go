package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p%d","labels":{"app":"web"}},"spec":{"containers":[{"name":"web","image":"nginx:1.29",` +
	`"ports":[{"containerPort":80}],"env":[{"name":"MODE","value":"test"}],"resources":{"requests":{"cpu":"100m","memory":"64Mi"}}}]}}`

// startAsEnvtest starts etcd and then the API server, with envtest's flags. It returns the seconds until that is healthy.
func startAsEnvtest(name, etcd, apiserver, flags string) (*server, float64) {
	s := newServer(name)
	s.makeCertificate()
	must(0, os.Symlink("own.crt", s.dir+"/apiserver.crt"))
	must(0, os.Symlink("own.key", s.dir+"/apiserver.key"))
	s.token = "admin"
	store, began := &server{url: "http://" + freeAddress(), client: newClient(false)}, time.Now()
	s.spawn(etcd, "--listen-peer-urls=http://127.0.0.1:0 --unsafe-no-fsync=true --advertise-client-urls="+store.url+" --listen-client-urls="+store.url)
	store.await("GET", "/health", "", 200)
	s.launch(apiserver, flags+" --etcd-servers="+store.url+" --cert-dir=. --allow-privileged=true --service-cluster-ip-range=10.0.0.0/24 --client-ca-file=own.crt"+
		" --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=own.key --service-account-signing-key-file=own.key")
	s.await("GET", "/healthz", "", 200)
	s.await("GET", "/api/v1/namespaces/default/pods", "", 200)
	return s, time.Since(began).Seconds()
}

func measurePods(r *report, name, etcd, apiserver, flags string) {
	r.add("Start, s", repeat(func(int) float64 {
		defer cleanUp()
		_, seconds := startAsEnvtest(name, etcd, apiserver, flags+" --disable-admission-plugins=ServiceAccount")
		return seconds
	})...)
	s, _ := startAsEnvtest(name, etcd, apiserver, flags)
	s.settledMiB()
	r.add("Private memory when idle, MiB", s.memoryMiB("RssAnon"))
	r.add("Resident memory when idle, MiB", s.residentMiB())
	var pods string
	r.add("A Pod's create, µs CPU", repeat(func(round int) float64 {
		pods = "/api/v1/namespaces/" + s.namespace("p", round) + "/pods"
		s.try("POST", strings.Replace(pods, "/pods", "/serviceaccounts", 1), `{"metadata":{"name":"default"}}`)
		s.await("POST", pods+"?dryRun=All", fmt.Sprintf(pod, 0), 201)
		return s.cpuFor(func() []time.Duration {
			return parallel(1000, inFlight, func(index int) { s.expect("POST", pods, fmt.Sprintf(pod, index), 201, `"qosClass":"Burstable"`, 1) })
		})
	})...)
	r.add("A Pod's get, µs CPU", repeat(func(int) float64 {
		return s.cpuFor(func() []time.Duration {
			return parallel(10000, inFlight, func(index int) { s.expect("GET", fmt.Sprint(pods, "/p", index%1000), "", 200, `"qosClass"`, 1) })
		})
	})...)
	cleanUp()
}

func workloads() {
	assets := root + "/target/bench-envtest"
	seconds := timed(exec.Command(binary, "envtest", assets, "--plugin", component("workloads")))
	var r report
	const peer, ours = "kube-apiserver and etcd", "Ours, with workloads"
	measurePods(&r, peer, tool("etcd-3.6"), tool("kube-apiserver"), "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none")
	measurePods(&r, ours, assets+"/etcd", assets+"/kube-apiserver", "")
	r.print("As envtest runs them", peer, ours)
	fmt.Printf("\nThe plugin has %d MiB. `envtest` took %s s, which is the time to compile it if the file is new.\n",
		must(os.Stat(component("workloads"))).Size()/mib, brief(seconds))
}
