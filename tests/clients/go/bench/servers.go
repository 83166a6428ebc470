package main

import (
	"bytes"
	"crypto/tls"
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed peer.yaml
var peerObjects string

var root = must(filepath.Abs("../../.."))
var binary = root + "/target/release/wasm-apiserver"
var started []*exec.Cmd

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tool(name string) string {
	return strings.TrimSpace(string(must(exec.Command(root+"/scripts/tool", name).Output())))
}

func freePort() int {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func newClient(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: http2, DisableCompression: true}}
}

// A server is the API server's process, and etcd's if it has one.
type server struct {
	name, url, dir string
	processes      []*exec.Cmd
	client         *http.Client
}

func newServer(scratch, name string) *server {
	s := &server{name: name, url: fmt.Sprint("https://127.0.0.1:", freePort()), dir: must(os.MkdirTemp(scratch, "")), client: newClient(true)}
	must(0, os.WriteFile(s.dir+"/tokens", []byte("admin,admin,1,system:masters\nbench,bench,2\n"), 0o600))
	return s
}

func (s *server) command(program, flags string) *exec.Cmd {
	command := exec.Command(program, strings.Fields(flags)...)
	command.Dir = s.dir
	return command
}

func (s *server) spawn(program, flags string) {
	command := s.command(program, flags)
	must(0, command.Start())
	s.processes, started = append(s.processes, command), append(started, command)
}

func (s *server) spawnEtcd() string {
	url, peer := fmt.Sprint("http://127.0.0.1:", freePort()), fmt.Sprint("http://127.0.0.1:", freePort())
	s.spawn(tool("etcd"), fmt.Sprintf("--listen-client-urls=%s --advertise-client-urls=%[1]s --listen-peer-urls=%s --initial-advertise-peer-urls=%[2]s --initial-cluster=default=%[2]s", url, peer))
	return " --etcd-servers=" + url
}

func (s *server) launch(program, flags string) {
	s.spawn(program, flags+" --bind-address=127.0.0.1 --token-auth-file=tokens --authorization-mode=RBAC --secure-port="+s.url[strings.LastIndex(s.url, ":")+1:])
	s.await("GET", "/readyz", "", 200)
}

// restart kills the API server, and returns the time until its successor is ready.
func (s *server) restart() time.Duration {
	last := s.processes[len(s.processes)-1]
	s.processes = s.processes[:len(s.processes)-1]
	_, _ = last.Process.Kill(), last.Wait()
	began := time.Now()
	s.spawn(last.Path, strings.Join(last.Args[1:], " "))
	s.await("GET", "/readyz", "", 200)
	return time.Since(began)
}

func startOurs(scratch, name string, onEtcd bool, more string) *server {
	s, flags := newServer(scratch, name), fmt.Sprintf("serve --plugin %s/wardle.wasm --plugin %[1]s/ban-flunder.wasm", root+"/target/plugins")
	if onEtcd {
		flags += s.spawnEtcd()
	}
	s.launch(binary, flags+more)
	return s
}

func startPeer(scratch string) *server {
	s := newServer(scratch, "kube-apiserver")
	must(0, s.command(tool("openssl"), "genrsa -out sa.key 2048").Run())
	s.launch(tool("kube-apiserver"), s.spawnEtcd()+" --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. --service-cluster-ip-range=10.0.0.0/24"+
		" --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key --service-account-signing-key-file=sa.key")
	s.kubectl("create -f -", peerObjects)
	s.kubectl("wait crd --all --for condition=Established", "")
	return s
}

func (s *server) kubectl(words, input string) {
	command := s.command(tool("kubectl"), "--kubeconfig /dev/null --cache-dir cache --insecure-skip-tls-verify --token admin --server "+s.url+" "+words)
	command.Stdin, command.Stderr = strings.NewReader(input), os.Stderr
	must(0, command.Run())
}

func (s *server) request(method, path, body string) *http.Request {
	request := must(http.NewRequest(method, s.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer bench")
	request.Header.Set("Content-Type", map[bool]string{true: "application/apply-patch+yaml", false: "application/json"}[method == "PATCH"])
	return request
}

func (s *server) try(method, path, body string) (int, []byte) {
	response, err := s.client.Do(s.request(method, path, body))
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

// expect checks a reply's code, and that it holds `part` exactly `count` times.
func (s *server) expect(method, path, body string, code int, part string, count int) {
	if got, reply := s.try(method, path, body); got != code || bytes.Count(reply, []byte(part)) != count {
		panic(fmt.Sprintf("%s: %s %s gave %d: %.400s", s.name, method, path, got, reply))
	}
}

func (s *server) await(method, path, body string, code int) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if got, reply := s.try(method, path, body); got == code {
			return
		} else if time.Now().After(deadline) {
			panic(fmt.Sprintf("%s: %s %s still gives %d: %s", s.name, method, path, got, reply))
		}
	}
}

// sum adds up one field of the files under /proc that match, for all the server's processes.
func (s *server) sum(pattern string, field int) (total float64) {
	for _, process := range s.processes {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/%s", process.Process.Pid, pattern))) {
			if text, err := os.ReadFile(path); err == nil {
				total += must(strconv.ParseFloat(strings.Fields(string(text))[field], 64))
			}
		}
	}
	return total
}

func (s *server) cpuMicroseconds() float64 { return s.sum("task/*/schedstat", 0) / 1e3 }
func (s *server) residentMiB() float64 {
	return s.sum("statm", 1) * float64(os.Getpagesize()) / (1 << 20)
}
