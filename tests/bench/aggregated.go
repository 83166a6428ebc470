package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const sampleGroup = "wardle.example.com"

// startParent starts a kube-apiserver that can have an aggregated server, and writes a kubeconfig for that one.
func startParent(name string) *server {
	s := newServer(name)
	s.makeCertificate()
	for _, words := range []string{
		"req -x509 -newkey rsa:2048 -nodes -keyout proxy-ca.key -out proxy-ca.crt -subj /CN=proxy-ca",
		"req -new -newkey rsa:2048 -nodes -keyout proxy.key -out proxy.csr -subj /CN=aggregator",
		"x509 -req -in proxy.csr -CA proxy-ca.crt -CAkey proxy-ca.key -set_serial 1 -out proxy.crt",
	} {
		s.run(s.command(tool("openssl"), words))
	}
	s.launchKubeApiserver(" --proxy-client-cert-file=proxy.crt --proxy-client-key-file=proxy.key --requestheader-client-ca-file=proxy-ca.crt" +
		" --requestheader-allowed-names=aggregator --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group" +
		" --requestheader-extra-headers-prefix=X-Remote-Extra-")
	s.kubectl("create service externalname extension --external-name localhost", "")
	must(0, os.WriteFile(s.dir+"/parent.kubeconfig", fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Config","current-context":"parent",
		"clusters":[{"name":"parent","cluster":{"server":%q,"certificate-authority":"apiserver.crt"}}],
		"users":[{"name":"admin","user":{"token":"admin"}}],
		"contexts":[{"name":"parent","context":{"cluster":"parent","user":"admin"}}]}`, s.url), 0o600))
	return s
}

// An extension is an aggregated server. Requests go to its parent.
type extension struct {
	whole *server
	// Its process, and its etcd's.
	own *server
}

// startExtension has `launch` start an aggregated server on a port, behind a parent of its own.
func startExtension(name string, launch func(s *server, port string)) extension {
	s := startParent(name)
	parents := len(s.processes)
	launch(s, portOf(freeAddress()))
	s.checkRules()
	return extension{whole: s, own: &server{processes: slices.Clone(s.processes[parents:])}}
}

func launchSample(s *server, port string) {
	program := root + "/target/sample-apiserver"
	s.run(exec.Command("go", "build", "-C", root+"/tests/bench/sample-apiserver", "-o", program))
	s.group = sampleGroup
	s.spawn(program, s.spawnEtcd()+" --bind-address=127.0.0.1 --secure-port="+port+" --cert-dir=sample"+
		" --kubeconfig=parent.kubeconfig --authentication-kubeconfig=parent.kubeconfig --authorization-kubeconfig=parent.kubeconfig")
	for _, version := range []string{"v1alpha1", "v1beta1"} {
		s.kubectl("create -f -", fmt.Sprintf(`{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService","metadata":{"name":"%[1]s.%[2]s"},
			"spec":{"group":%[2]q,"version":%[1]q,"groupPriorityMinimum":1000,"versionPriority":15,"insecureSkipTLSVerify":true,
			"service":{"namespace":"default","name":"extension","port":%[3]s}}}`, version, sampleGroup, port))
	}
}

func launchOurs(hasEtcd bool) func(*server, string) {
	return func(s *server, port string) {
		flags := fmt.Sprintf("serve --kubeconfig=parent.kubeconfig --api-service=default/extension:%s --bind-address=127.0.0.1 --secure-port=%[1]s --plugin=%s --plugin=%s",
			port, component("wardle"), component("ban-flunder"))
		if hasEtcd {
			flags += s.spawnEtcd()
		}
		s.spawn(binary, flags)
	}
}

// aggregated compares us with sample-apiserver, each behind a kube-apiserver.
func aggregated() {
	extensions := []extension{startExtension("sample-apiserver", launchSample), startExtension("Embedded", launchOurs(false)), startExtension("On etcd", launchOurs(true))}
	var own, whole, memory table
	for column, e := range extensions {
		e.whole.await("GET", flunders("v1beta1", "default"), "", 200)
		memory.add("Memory, idle (MiB)", column, e.own.settledMiB())
	}
	for round := range rounds {
		for _, e := range extensions {
			e.whole.makeNamespaces(round)
		}
		for _, w := range works {
			if strings.HasPrefix(w.name, "Later") {
				continue
			}
			for column, e := range extensions {
				namespace := fmt.Sprint("n", round)
				if w.units == watchers {
					openWatches(e.whole, namespace)
				}
				ownBefore, wholeBefore := e.own.cpuMicroseconds(), e.whole.cpuMicroseconds()
				units := float64(len(w.run(e.whole, namespace)) * w.units)
				own.add(w.name, column, (e.own.cpuMicroseconds()-ownBefore)/units)
				whole.add(w.name, column, (e.whole.cpuMicroseconds()-wholeBefore)/units)
			}
		}
	}
	printRatios("The aggregated server's CPU for each (µs)", "sample-apiserver", append(own, memory...))
	printRatios("With the parent's CPU (µs)", "sample-apiserver", whole)
}
