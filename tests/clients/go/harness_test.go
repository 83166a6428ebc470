package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var root = must(filepath.Abs("../../.."))
var binary = root + "/target/debug/wasm-apiserver"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tool(name string) string {
	return strings.TrimSpace(string(must(exec.Command(root+"/scripts/tool", name).Output())))
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

type server struct {
	t      *testing.T
	dir    string
	config *rest.Config
	log    func() string
}

func start(t *testing.T, flags ...string) *server {
	s := &server{t: t, dir: t.TempDir()}
	s.log = s.background(binary, append([]string{"serve", "--secure-port=0", "--plugin", root + "/target/plugins/wardle.wasm"}, flags...)...)
	eventually(t, "the server", func() bool { return strings.Contains(s.log(), "Serving on") })
	s.config = must(clientcmd.BuildConfigFromFlags("", s.dir+"/data/admin.kubeconfig"))
	return s
}

func (s *server) command(program string, words ...string) *exec.Cmd {
	command := exec.Command(program, words...)
	command.Dir = s.dir
	command.Env = append(os.Environ(), "KUBECONFIG="+s.dir+"/data/admin.kubeconfig", "HOME="+s.dir, "TMPDIR="+s.dir, "PYTHONDONTWRITEBYTECODE=1")
	return command
}

// background runs a program until the test ends, and returns a reader of its output.
func (s *server) background(program string, words ...string) func() string {
	return s.follow(s.command(program, words...))
}

func (s *server) follow(command *exec.Cmd) func() string {
	log := must(os.CreateTemp(s.dir, "log"))
	command.Stdout, command.Stderr = log, log
	must(0, command.Start())
	read := func() string { return string(must(os.ReadFile(log.Name()))) }
	s.t.Cleanup(func() {
		_, _ = command.Process.Kill(), command.Wait()
		if s.t.Failed() {
			s.t.Log(read())
		}
	})
	return read
}

func (s *server) run(program, words string) string {
	s.t.Helper()
	output, err := s.command(program, strings.Fields(words)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", words, err, output)
	}
	return string(output)
}

// kubectl returns what it printed, whether or not it succeeded.
func (s *server) kubectl(words, input string) string {
	command := s.command(tool("kubectl"), strings.Fields(words)...)
	command.Stdin = strings.NewReader("---\n" + input)
	output, _ := command.CombinedOutput()
	return string(output)
}

func (s *server) shows(words, part string) {
	s.t.Helper()
	eventually(s.t, words+" to show "+part, func() bool { return strings.Contains(s.kubectl(words, ""), part) })
}

func says(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q is not in %q", part, text)
	}
}
