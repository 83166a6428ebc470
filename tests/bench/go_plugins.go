package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

var guestbookProject = root + "/target/guestbook"

func timed(command *exec.Cmd) float64 {
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		fail("%s: %v: %s", command.Args, err, output)
	}
	return time.Since(began).Seconds()
}

// buildGo builds a plugin with Go's cache empty, and again after each of some edits.
func buildGo(r *report, name, dir, source string) {
	must(0, os.MkdirAll(scratch, 0o700))
	build := func() float64 {
		command := exec.Command(binary, "plugin", "build", dir, "--output", component(name))
		command.Env = append(os.Environ(), "GOCACHE="+scratch+"/go-cache")
		return timed(command)
	}
	must(0, os.RemoveAll(dir+"/.build"))
	r.add("First build, s", build())
	original := must(os.ReadFile(dir + "/" + source))
	defer os.WriteFile(dir+"/"+source, original, 0o644)
	r.add("A build after an edit, s", repeat(func(round int) float64 {
		must(0, os.WriteFile(dir+"/"+source, fmt.Appendf(original, "\nvar Edit int\n\nfunc init() { Edit += %d }\n", round+1), 0o644))
		return build()
	})...)
	r.add("Size, MiB", float64(must(os.Stat(component(name))).Size())/mib)
	began := time.Now()
	s := startOurs(name, "", name)
	r.add("A server's first start, which compiles it, s", time.Since(began).Seconds())
	r.add("A later start, s", s.restart()/1000)
	cleanUp()
}

func guestbooks(version, namespace string) string {
	return "/apis/web.example.com/" + version + "/namespaces/" + namespace + "/guestbooks"
}

// startGuestbookOperator runs the project as it is, with its own webhooks.
func startGuestbookOperator() *server {
	s, address := newServer("kube-apiserver, etcd and the operator"), freeAddress()
	s.run(exec.Command("go", "build", "-C", guestbookProject, "-o", s.dir+"/operator", "./cmd"))
	s.makeCertificate()
	s.launchKubeApiserver()
	reach := fmt.Sprintf("caBundle: %s\n    url: https://%s", base64.StdEncoding.EncodeToString(must(os.ReadFile(s.dir+"/own.crt"))), address)
	s.kubectl("create -f "+guestbookProject+"/config/crd/bases", "")
	s.kubectl("patch crd guestbooks.web.example.com --type merge --patch-file /dev/stdin",
		"spec:\n conversion:\n  strategy: Webhook\n  webhook:\n   conversionReviewVersions: [v1]\n   clientConfig:\n    "+reach+"/convert")
	webhooks := string(must(os.ReadFile(guestbookProject + "/config/webhook/manifests.yaml")))
	s.kubectl("create -f -", strings.ReplaceAll(webhooks, "service:\n      name: webhook-service\n      namespace: system\n      path: ", reach))
	const kubeconfig = `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: admin}}],
  clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}]}`
	must(0, os.WriteFile(s.dir+"/kubeconfig", fmt.Appendf(nil, kubeconfig, s.url), 0o600))
	s.spawn(s.dir+"/operator", "--kubeconfig=kubeconfig --zap-log-level=info --health-probe-bind-address=0 --webhook-cert-path=. --webhook-cert-name=own.crt --webhook-cert-key=own.key --webhook-port="+strings.Split(address, ":")[1])
	return s
}

// privateMiB is that of the last process: the operator, or our server.
func (s *server) privateMiB() float64 {
	s.settledMiB()
	return (&server{processes: s.processes[len(s.processes)-1:]}).memoryMiB("RssAnon")
}

// without is the private memory that the process would have without the project.
func measureGuestbook(r *report, s *server, without float64) {
	const object = `{"apiVersion":"web.example.com/%s","kind":"Guestbook","metadata":{"name":"g%d","labels":{"ignore":"%t"}},"spec":%s}`
	specs := map[string]string{"v1": `{"title":"x"}`, "v2": `{"page":{"heading":"x"}}`}
	s.token = "admin"
	s.await("POST", guestbooks("v1", "default")+"?dryRun=All", fmt.Sprintf(object, "v1", 0, true, specs["v1"]), 201)
	r.add("Private memory when idle, MiB", s.privateMiB()-without)
	if without > 0 {
		s.restart()
	}
	r.add("The same, once the server has been restarted, MiB", s.privateMiB()-without)
	create := func(version, namespace string, count int, isIgnored bool) []time.Duration {
		return parallel(count, inFlight, func(index int) {
			s.expect("POST", guestbooks(version, namespace), fmt.Sprintf(object, version, index, isIgnored, specs[version]), 201, `ize":20`, 1)
		})
	}
	for _, version := range []string{"v1", "v2"} {
		r.add("A create in "+version+", µs CPU", repeat(func(round int) float64 {
			namespace := s.namespace(version, round)
			return s.cpuFor(func() []time.Duration { defer time.Sleep(time.Second); return create(version, namespace, 1000, true) })
		})...)
	}
	r.add("A create and its reconciles, µs CPU", repeat(func(round int) float64 {
		namespace := s.namespace("r", round)
		return s.cpuFor(func() []time.Duration {
			calls := create("v1", namespace, 300, false)
			// The second reconcile comes from the ConfigMap that the first has made.
			for done := 0; done < len(calls); time.Sleep(time.Second) {
				_, list := s.try("GET", guestbooks("v1", namespace), "")
				done = strings.Count(string(list), `"reconciles":2`)
			}
			return calls
		})
	})...)
	r.add("Private memory after that, MiB", s.privateMiB()-without)
	cleanUp()
}

func goBuilds() {
	timed(exec.Command(root+"/tests/plugins/guestbook/scaffold", guestbookProject))
	timed(exec.Command(binary, "plugin", "new", guestbookProject, "--from-kubebuilder"))
	var r report
	buildGo(&r, "wardle-go", root+"/tests/plugins/wardle-go", "plugin.go")
	buildGo(&r, "guestbook", guestbookProject, "internal/controller/guestbook_controller.go")
	r.print("Building", "wardle in Go", "The kubebuilder project")
}

// goPlugins needs what goBuilds has made.
func goPlugins() {
	var small, project report
	ours := startOurs("wardle in Go, and ban-flunder", "", "wardle-go", "ban-flunder")
	ours.checkRules()
	peer := startPeer("kube-apiserver with webhooks", true)
	for _, figures := range cpuForCreatesInTurn([]*server{peer, ours}, 2000, inFlight) {
		small.add("A create, µs CPU", figures...)
	}
	small.print("A Flunder", peer.name, ours.name)
	cleanUp()
	fmt.Println()
	measureGuestbook(&project, startGuestbookOperator(), 0)
	empty := startOurs("Ours", "").privateMiB()
	cleanUp()
	measureGuestbook(&project, startOurs("Ours", "", "guestbook"), empty)
	project.print("A Guestbook", "kube-apiserver, etcd and the operator", "Ours, embedded")
	fmt.Printf("\nOur server with no plugin has %s MiB of private memory.\n", brief(empty))
}
