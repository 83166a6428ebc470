package main

import (
	"crypto/tls"
	_ "embed"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

var (
	//go:embed crds.yaml
	crds string
	//go:embed peer-a.yaml
	peerA string
	//go:embed peer-b.yaml
	peerB string

	root    = must(filepath.Abs("../.."))
	binary  = root + "/target/dist/wasm-apiserver"
	scratch = fmt.Sprint(root, "/target/bench-", os.Getpid())
	started []*exec.Cmd
)

func cleanUp() {
	for _, process := range started {
		_, _ = process.Process.Kill(), process.Wait()
	}
	started = nil
	_ = os.RemoveAll(scratch)
}

func tool(name string) string {
	return strings.TrimSpace(string(must(exec.Command(root+"/scripts/tool", name).Output())))
}

func component(name string) string { return root + "/target/plugins/" + name + ".wasm" }

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func newClient(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: http2, DisableCompression: true}}
}

// A server is the API server's process, last, and those of its etcd and webhooks.
type server struct {
	name, url, dir string
	token          string
	group          string // In place of wardle's usual one.
	processes      []*exec.Cmd
	client         *http.Client
	readers        sync.WaitGroup
}

func newServer(name string) *server {
	must(0, os.MkdirAll(scratch, 0o700))
	s := &server{name: name, token: "bench", url: "https://" + freeAddress(), dir: must(os.MkdirTemp(scratch, "")), client: newClient(true)}
	must(0, os.WriteFile(s.dir+"/tokens", []byte("admin,admin,1,system:masters\nbench,bench,2\nnoisy,noisy,3\n"), 0o600))
	return s
}

func (s *server) command(program, flags string) *exec.Cmd {
	command := exec.Command(program, strings.Fields(flags)...)
	command.Dir = s.dir
	return command
}

func (s *server) run(command *exec.Cmd) {
	if output, err := command.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v: %s", s.name, command.Args, output))
	}
}

func (s *server) kubectl(words, input string) {
	command := s.command(tool("kubectl"), "--kubeconfig /dev/null --cache-dir cache --insecure-skip-tls-verify --token admin --server "+s.url+" "+words)
	command.Stdin = strings.NewReader(input)
	s.run(command)
}

func (s *server) plugin(words string) {
	s.run(s.command(binary, "plugin "+words+" --kubeconfig data/admin.kubeconfig"))
}

func (s *server) spawn(program, flags string) {
	command := s.command(program, flags)
	must(0, command.Start())
	s.processes, started = append(s.processes, command), append(started, command)
}

func (s *server) spawnEtcd() string {
	url, peer := "http://"+freeAddress(), "http://"+freeAddress()
	s.spawn(tool("etcd-3.6"), fmt.Sprintf("--listen-client-urls=%s --advertise-client-urls=%[1]s --listen-peer-urls=%s --initial-advertise-peer-urls=%[2]s --initial-cluster=default=%[2]s --data-dir=etcd-%s", url, peer, portOf(url)))
	return " --etcd-servers=" + url
}

func (s *server) launch(program, flags string) {
	s.spawn(program, flags+" --bind-address=127.0.0.1 --token-auth-file=tokens --authorization-mode=RBAC --secure-port="+portOf(s.url))
}

// admit waits for the server, and gives the load generator a role.
func (s *server) admit() {
	s.await("GET", "/readyz", "", 200)
	s.kubectl("create -f -", `{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":"bench"},
		"rules":[{"verbs":["*"],"apiGroups":["wardle.k8s.io","wardle.example.com","flags.example.com"],"resources":["*"]}]}`)
	s.kubectl("create clusterrolebinding bench --clusterrole bench --user bench", "")
}

// restart kills the API server, and returns the milliseconds until its successor is ready.
func (s *server) restart() float64 {
	last := s.processes[len(s.processes)-1]
	s.processes = s.processes[:len(s.processes)-1]
	_, _ = last.Process.Kill(), last.Wait()
	began := time.Now()
	s.spawn(last.Path, strings.Join(last.Args[1:], " "))
	s.await("GET", "/readyz", "", 200)
	return time.Since(began).Seconds() * 1000
}

func startOurs(name, flags string, plugins ...string) *server {
	s := newServer(name)
	for _, plugin := range plugins {
		flags += " --plugin " + component(plugin)
	}
	if strings.Contains(flags, "ETCD") {
		flags = strings.Replace(flags, "ETCD", s.spawnEtcd(), 1)
	}
	s.launch(binary, "serve "+flags)
	s.admit()
	return s
}

func startWardle(name, flags string) *server {
	s := startOurs(name, flags, "wardle", "ban-flunder")
	s.checkRules()
	return s
}

// startFloor has no store, so it answers /livez before any filter: an empty handler on our TLS and HTTP stack.
func startFloor() *server {
	s := newServer("Floor")
	s.launch(binary, "serve --etcd-servers=http://"+freeAddress())
	s.await("GET", "/livez", "", 200)
	return s
}

func (s *server) makeCertificate() {
	s.run(s.command(tool("openssl"), "req -x509 -newkey rsa:2048 -nodes -keyout own.key -out own.crt -subj /CN=hooks -addext subjectAltName=IP:127.0.0.1"))
}

// spawnWebhooks needs the certificate, and returns the address.
func (s *server) spawnWebhooks() string {
	address := freeAddress()
	s.spawn(must(os.Executable()), "webhooks "+address+" "+s.url)
	return address
}

// launchKubeApiserver needs the certificate.
func (s *server) launchKubeApiserver(flags ...string) {
	s.launch(tool("kube-apiserver"), s.spawnEtcd()+strings.Join(flags, " ")+" --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. --service-cluster-ip-range=10.0.0.0/24"+
		" --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=own.key --service-account-signing-key-file=own.key")
	s.admit()
}

func startPeer(name string, hasWebhooks bool) *server {
	s, objects := newServer(name), peerA
	s.makeCertificate()
	if hasWebhooks {
		address := s.spawnWebhooks()
		objects = strings.NewReplacer("HOOKS", "https://"+address, "BUNDLE", base64.StdEncoding.EncodeToString(must(os.ReadFile(s.dir+"/own.crt")))).Replace(peerB)
	}
	s.launchKubeApiserver()
	s.define(crds)
	s.kubectl("apply -f -", objects)
	s.checkRules()
	return s
}

func (s *server) define(definitions string) {
	s.kubectl("apply -f -", definitions)
	s.await("GET", flunders("v1alpha1", "default"), "", 200)
	s.await("GET", fischers, "", 200)
}

// checkRules makes a Fischer, and checks that the server really enforces wardle's rules.
func (s *server) checkRules() {
	s.await("POST", fischers, fischer("f", "bad"), 201)
	dry := flunders("v1alpha1", "default") + "?dryRun=All"
	s.await("POST", dry, flunder("bad", ""), 403)
	s.await("POST", dry, flunder("good", ""), 201)
	s.await("POST", dry, flunder("a", `"referenceType":"Fischer"`), 422)
}
