package clients

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func inProject(t *testing.T, dir, program string, words ...string) string {
	t.Helper()
	command := exec.Command(program, words...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, words, err, output)
	}
	return string(output)
}

// startCluster is a real kube-apiserver and kube-controller-manager, with us behind them.
func startCluster(t *testing.T) *server {
	s := &server{t: t, dir: t.TempDir()}
	command := exec.Command(root+"/scripts/run-aggregated", binary, s.dir+"/data")
	command.Env = append(os.Environ(), fmt.Sprint("PORT=", 21000+os.Getpid()%1000*4))
	s.log = s.follow(command)
	t.Cleanup(func() { _, _ = command.Process.Signal(syscall.SIGTERM), command.Wait() })
	s.logs("The cluster is up")
	must(0, os.Symlink("kubeconfig", s.dir+"/data/admin.kubeconfig"))
	return s
}

// runOperator does for the project what its kustomization would.
func (s *server) runOperator(project string) {
	address := freeAddress()
	s.run(tool("openssl"), "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=hooks -addext subjectAltName=IP:127.0.0.1")
	reach := fmt.Sprintf("caBundle: %s\n    url: https://%s", base64.StdEncoding.EncodeToString(must(os.ReadFile(s.dir+"/tls.crt"))), address)
	webhooks := strings.ReplaceAll(string(must(os.ReadFile(project+"/config/webhook/manifests.yaml"))), "service:\n      name: webhook-service\n      namespace: system\n      path: ", reach)
	s.kubectl("create -f "+project+"/config/crd/bases", "")
	conversion := "spec:\n conversion:\n  strategy: Webhook\n  webhook:\n   conversionReviewVersions: [v1]\n   clientConfig:\n    " + reach + "/convert"
	says(s.t, s.kubectl("patch crd guestbooks.web.example.com --type merge --patch-file /dev/stdin", conversion), "patched")
	says(s.t, s.kubectl("create -f -", webhooks), "created")
	inProject(s.t, project, "go", "build", "-o", s.dir+"/operator", "./cmd")
	s.log = s.background(s.dir+"/operator", "--health-probe-bind-address=0", "--webhook-cert-path=.", "--webhook-port="+strings.Split(address, ":")[1])
	s.logs("Starting workers")
}

func guestbook(version, metadata, spec string) string {
	return fmt.Sprintf(`{apiVersion: web.example.com/%s, kind: Guestbook, metadata: {%s}, spec: {%s}}`, version, metadata, spec)
}

// signGuestbooks is what must hold however the project runs.
func (s *server) signGuestbooks(farewellURL string, farewells chan string) {
	t := s.t
	get := func(version, name, path string) string {
		return s.kubectl(fmt.Sprintf("get guestbooks.%s.web.example.com %s -o jsonpath=%s", version, name, path), "")
	}
	s.shows("get namespace default --show-labels", "guestbooks=open")

	// Defaulting, validation and conversion.
	created := s.kubectl("create -f -", guestbook("v2", "name: first, annotations: {web.example.com/signed: please}", "page: {heading: Hello, theme: dark}, farewellURL: '"+farewellURL+"'"))
	says(t, created, "Warning: there is no theme dark yet")
	says(t, get("v1", "first", "{.spec}"), `"pageSize":20,"theme":"dark","title":"Hello"`)
	says(t, get("v2", "first", "{.spec.page}{.metadata.annotations}"), `{"heading":"Hello","size":20,"theme":"dark"}{"web.example.com/signed":"system:masters on guestbooks"}`)
	says(t, s.kubectl(`patch guestbooks.v2.web.example.com first --type merge -p {"spec":{"page":{"size":5}}}`, ""), "spec.pageSize: Invalid value: 5: may not shrink")
	says(t, s.kubectl("create -f -", guestbook("v1", "name: long", "title: "+strings.Repeat("a", 41))), "spec.title: Too long")
	says(t, s.kubectl("create -f -", guestbook("v1", "name: panic", "title: panic")), "panic: the title says so")
	s.logs("ValidateCreate(")

	// The reconciler, its child and its Events.
	s.shows("get configmap first -o jsonpath={.data.title}:{.metadata.ownerReferences[0].kind}", "Hello:Guestbook")
	s.shows("get guestbook first -o jsonpath={.metadata.finalizers}{.status.conditions[0].reason}", `["web.example.com/farewell"]Published`)
	s.shows("events --for guestbooks.v1.web.example.com/first", "The title is Hello")
	s.shows("events --for configmap/first", "For a guestbook")
	s.logs("published a page")
	s.kubectl(`patch configmap first -p {"data":{"title":"Defaced"}}`, "")
	s.shows("get configmap first -o jsonpath={.data.title}", "Hello")

	// Predicates, and a watch that maps through an index.
	s.kubectl("create -f -", guestbook("v1", "name: ignored, labels: {ignore: 'true'}", "title: No one"))
	s.kubectl("create -f -", guestbook("v1", "name: second, labels: {keep: 'true'}", "title: Two, theme: light"))
	s.shows("get guestbook second -o jsonpath={.status.conditions[0].status}", "True")
	s.kubectl("create secret generic dark --from-literal color=black", "")
	s.shows("get configmap first -o jsonpath={.data.color}", "black")
	for range 3 {
		// One worker takes all in turn, so each of these comes after whatever was due for the second guestbook.
		s.kubectl("delete configmap first --wait=false", "")
		s.shows("get configmap first -o jsonpath={.data.color}", "black")
	}
	if count := get("v1", "second", "{.status.reconciles}"); count != "1" && count != "2" {
		t.Errorf("the second guestbook, which has not changed, has had %s reconciles", count)
	}
	says(t, s.kubectl("get configmap ignored", ""), "NotFound")
	if one, other := get("v1", "first", "{.status.token}"), get("v1", "second", "{.status.token}"); len(one) != 16 || one == other {
		t.Errorf("the tokens are %q and %q", one, other)
	}

	// Deletion, with a finalizer that calls another server.
	says(t, s.kubectl("delete guestbook second", ""), "this guestbook is to be kept")
	says(t, s.kubectl("delete guestbook first --timeout 2m", ""), "deleted")
	select {
	case name := <-farewells:
		says(t, name, "first")
	case <-time.After(time.Minute):
		t.Error("the guestbook went with no farewell")
	}
	s.shows("get configmap first", "NotFound")
}

func TestLongAKubebuilderProjectBehavesAsAPluginAsItDoesAsAnOperator(t *testing.T) {
	project := t.TempDir() + "/project"
	inProject(t, root, root+"/tests/plugins/guestbook/scaffold", project)
	inProject(t, project, "sh", "-c", "go vet ./... && git init -q && git add .")
	mustAuthor(t, "new", project, "--from-kubebuilder")
	if output := mustAuthor(t, "build", project); strings.Contains(output, "warning") {
		t.Error(output)
	}
	// The project is as it was, and its own commands do not see the plugin.
	inProject(t, project, "sh", "-c", "go mod tidy && go vet ./... && git diff --exit-code")
	if added := inProject(t, project, "git", "ls-files", "--others", "--exclude-standard"); added != "guestbook.wasm\nplugin.go\n" {
		t.Errorf("it has added %s", added)
	}

	farewells := make(chan string, 100)
	peer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		farewells <- string(must(io.ReadAll(request.Body)))
	}))
	defer peer.Close()
	compiled := t.TempDir()
	install := func(s *server) {
		_ = os.RemoveAll(s.dir + "/data/compiled")
		must(0, os.Symlink(compiled, s.dir+"/data/compiled"))
		s.run(binary, "plugin install "+project+"/guestbook.wasm --grant --allow-host "+peer.Listener.Addr().String())
	}
	for name, prepare := range map[string]func(*testing.T) *server{
		"as an operator": func(t *testing.T) *server { s := startCluster(t); s.runOperator(project); return s },
		"standalone":     func(t *testing.T) *server { s := start(t); install(s); return s },
		"aggregated": func(t *testing.T) *server {
			s := startCluster(t)
			_ = os.RemoveAll(s.dir + "/data/data/compiled")
			must(0, os.Symlink(compiled, s.dir+"/data/data/compiled"))
			install(s)
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			for len(farewells) > 0 {
				<-farewells
			}
			prepare(t).signGuestbooks(peer.URL, farewells)
		})
	}
	t.Run("what cannot work", func(t *testing.T) { reportsWhatCannotWork(t, project) })
}

func reportsWhatCannotWork(t *testing.T, project string) {
	entry := string(must(os.ReadFile(project + "/plugin.go")))
	build := func(imports, statements string, expected ...string) {
		t.Helper()
		edited := strings.Replace(strings.TrimSuffix(entry, "}\n"), "import (", "import ("+imports, 1) + statements + "\n}\n"
		must(0, os.WriteFile(project+"/plugin.go", []byte(edited), 0o600))
		output, builds := author(nil, "build", project)
		for _, part := range expected {
			if builds || !strings.Contains(output, part) {
				t.Errorf("builds: %t, and does not say %q:\n%s", builds, part, output)
			}
		}
	}
	const within = "sigs.k8s.io/controller-runtime/pkg/"
	build(`"context"; "net"; "`+within+`manager"`, `mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { net.Dial("tcp", os.Getenv("PEER")); <-ctx.Done(); return nil }))`,
		"the runnable main.main.func1 at", "does not end", "returns a RequeueAfter", "net.Dial cannot work: a plugin has no sockets")
	build(`"`+within+`event"; "`+within+`handler"; "`+within+`source"`,
		`ctrl.NewControllerManagedBy(mgr).Named("news").WatchesRawSource(source.Channel(make(chan event.GenericEvent), &handler.EnqueueRequestForObject{})).Complete(&controller.GuestbookReconciler{})`,
		`the controller "news" has a channel source`)
}
