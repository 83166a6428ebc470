package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// author runs one of the authors' commands, and returns what it printed and whether it succeeded.
func author(environment []string, words ...string) (string, bool) {
	command := exec.Command(binary, append([]string{"plugin"}, words...)...)
	command.Env = append(append(os.Environ(), "WASM_APISERVER_CACHE="+root+"/target/tmp"), environment...)
	output, err := command.CombinedOutput()
	return string(output), err == nil
}

func mustAuthor(t *testing.T, words ...string) string {
	t.Helper()
	output, isOK := author(nil, words...)
	if !isOK {
		t.Fatalf("%s: %s", words, output)
	}
	return output
}

// serving builds a plugin and serves it.
func serving(t *testing.T, dir string) *server {
	component := t.TempDir() + "/plugin.wasm"
	mustAuthor(t, "build", dir, "--output", component)
	return start(t, "--plugin", component)
}

func (s *server) logs(part string) {
	s.t.Helper()
	eventually(s.t, "the log to have "+part, func() bool { return strings.Contains(s.log(), part) })
}

func TestGosRuntimeWorksFromASnapshot(t *testing.T) {
	s, count := serving(t, root+"/tests/plugins/probe-go"), 0
	do := func(action string) string {
		count++
		return s.kubectl("create -f - -o jsonpath={.result}", fmt.Sprintf(`{apiVersion: go.example.com/v1, kind: Probe, metadata: {name: p%d}, do: %s}`, count, action))
	}

	first, second := strings.Fields(do("draw")), strings.Fields(do("draw"))
	for index := range 3 {
		if len(first) != 3 || first[index] == second[index] {
			t.Fatalf("two instances drew %s and %s", first, second)
		}
	}
	seen := do("look around")
	for _, part := range []string{"[plugin] [] true", "{ v1 configmaps}", "open /etc/passwd: No such file", "Warning: not UTF-8: \uFFFD"} {
		says(t, seen, part)
	}
	s.logs(`text="printed xxx`)
	s.shows("get probe p1", "slept-true-knows-date-true")

	for index := range 3 {
		large := fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d, labels: {large: x}}, data: {text: %s}}`, index, strings.Repeat("é", 200_000))
		says(t, s.kubectl("create -f -", large), "created")
	}
	says(t, do("read"), fmt.Sprint(8*3*200_000))

	const echo = "/apis/go.example.com/v1/namespaces/default/probes/p3/echo"
	says(t, s.kubectl("get --raw "+echo, ""), `{"do":"look around"}`)
	must(0, os.WriteFile(s.dir+"/body", []byte(`[1]`), 0o600))
	says(t, s.kubectl("create -f body --raw "+echo, ""), `"result":"[1]"`)
	do("stay")
	says(t, s.kubectl(fmt.Sprint("delete probe p", count), ""), "(Conflict)")

	says(t, do("panic"), "panic: assignment to entry in nil map at example.com/probe/plugin.go:")
	s.logs(`\nmain.prepare(`)
	do("leave a goroutine")
	s.logs("a goroutine that was started by main.prepare at example.com/probe/plugin.go:")
	says(t, do("panic elsewhere"), "trapped: panic: in another goroutine")
	s.logs("created by main.prepare")
	says(t, do("deadlock"), "all goroutines are asleep - deadlock!")
	says(t, do("exit"), "exit status 1")
	says(t, do("read with no memory"), "exceeded its memory limit of 64 MiB")
}

func TestAGoPluginThatCannotWorkIsToldWhy(t *testing.T) {
	dir := t.TempDir() + "/faulty"
	mustAuthor(t, "new", dir, "--lang", "go")
	write := func(path, text string) {
		must(0, os.MkdirAll(filepath.Dir(dir+"/"+path), 0o700))
		must(0, os.WriteFile(dir+"/"+path, []byte(text), 0o700))
	}
	write("locks/go.mod", "module example.org/locks\n")
	write("locks/locks.go", "package locks\nimport \"syscall\"\nvar Lock = syscall.Flock\n")
	write("go.mod", string(must(os.ReadFile(dir+"/go.mod")))+"require example.org/locks v0.0.0\nreplace example.org/locks => ./locks\n")
	write("old/go", "#!/bin/sh\necho go1.22.5\n")
	const run = `plugin.Run(plugin.Plugin{Name: "faulty"})`
	for _, each := range []struct {
		path, declarations, main string
		builds                   bool
		expected                 string
	}{
		{path: dir + "/none", main: run, expected: `cannot run go \(.*\): install Go 1.26`},
		{path: dir + "/old", main: run, expected: `this Go is too old \(go1.22.5\)`},
		{main: run + "; nothing()", expected: `(?s)plugin.go:\d+:\d+: undefined: nothing.*does not compile`},
		{declarations: `import _ "example.org/locks"`, main: run, expected: `example.org/locks does not build for Wasm(?s).*faulty\s+imports example.org/locks`},
		{declarations: `func init() { panic("too soon") }`, main: run, expected: `(?s)at start-up, it trapped: panic: too soon.*main.init.0\(\)`},
		{main: run + `; panic("in main")`, expected: `(?s)panic: in main at example.com/faulty/plugin.go:\d+.*main.main\(\)`},
		{main: run + "; select {}", expected: `(?s)at start-up, it trapped: fatal error: all goroutines are asleep - deadlock!.*main.main\(\)`},
		{main: "_ = plugin.Run", expected: "calls neither plugin.Run nor"},
		{main: run + "; go func() { select {} }()", builds: true, expected: `warning: a goroutine that was started by main.main at example.com/faulty/plugin.go:\d+ is still running`},
		{declarations: `import "os"`, main: run + `; os.Open("a")`, builds: true, expected: `warning: plugin.go:\d+: os.Open cannot work: a plugin has no files`},
		{declarations: "// +plugin:config\ntype Config struct {\nSize int `json:\"size\"`\n}", main: run, expected: "the config's field size needs `omitempty`"},
		{declarations: "// +kubebuilder:rbac:verb=get\nvar _ int", main: run, expected: `plugin.go:\d+.*unknown argument "verb"`},
		{declarations: "type Thing struct{}", main: `plugin.Run(plugin.Plugin{Kinds: []plugin.AnyKind{plugin.Kind[Thing]{}}})`, expected: "main.Thing is not a kind: it needs the marker"},
		{declarations: "// +plugin:config\ntype Config struct {\n// +kubebuilder:validation:Minimum=few\nSize int `json:\"size,omitempty\"`\n}", main: run, expected: `(?s)cannot be made into a schema.*plugin.go:\d+`},
		{
			declarations: "// +groupName=a.example.com\n// +versionName=v1\n\n// +kubebuilder:object:root=true\ntype Thing struct{ plugin.Object `json:\",inline\"` }",
			main: `plugin.Run(plugin.Plugin{Name: "a", Kinds: []plugin.AnyKind{plugin.Kind[Thing]{}}, Controllers: []plugin.AnyController{plugin.Controller[Thing]{
				For: plugin.Objects[Thing]{Group: "a.example.com", Plural: "thing"}, Reconcile: func(*Thing, *plugin.Call) (plugin.Outcome, error) { return plugin.Outcome{}, nil }}}})`,
			builds: true, expected: "a controller needs thing.a.example.com, which this plugin does not serve",
		},
	} {
		// As an editor on Windows saves it.
		source := fmt.Sprintf("\uFEFFpackage main\nimport \"wasm-apiserver.io/sdk/plugin\"\n%s\nfunc main() { %s }\n", each.declarations, each.main)
		write("plugin.go", strings.ReplaceAll(source, "\n", "\r\n"))
		var environment []string
		if each.path != "" {
			environment = []string{"PATH=" + each.path}
		}
		if output, builds := author(environment, "build", dir); builds != each.builds || !regexp.MustCompile(each.expected).MatchString(output) {
			t.Errorf("%s\nbuilds: %t, and does not say %s:\n%s", source, builds, each.expected, output)
		}
	}
}

func TestAControllerWithWatchesDecidesWhatIsReconciled(t *testing.T) {
	component := t.TempDir() + "/watcher.wasm"
	mustAuthor(t, "build", root+"/tests/plugins/watcher", "--output", component)
	s := start(t)
	secret := func(name, annotations string) {
		t.Helper()
		says(t, s.kubectl("apply --server-side -f -", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, annotations: {%s}}}`, name, annotations)), "applied")
	}
	secret("early", "step: one")
	var themed []string
	for index := range 510 {
		themed = append(themed, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d, annotations: {theme: %s}}}`, index, []string{"dark", "light"}[index/505]))
	}
	s.kubectl("create -f -", strings.Join(append(themed, `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: kube-public, annotations: {theme: dark}}}`), "\n---\n"))
	s.run(binary, "plugin install --grant "+component)
	s.logs("heard () to early(one) initial=true")
	s.logs("reconciled no-object: 0")

	secret("hopeless", "reconcile: c9")
	s.shows("get plugin watcher -o json", "default/c9: it is hopeless")

	// The index has more than a page, and follows each kind of change.
	secret("early", "step: two, reconcile: dark")
	s.logs("heard early(one) to early(two) initial=false")
	s.logs("reconciled dark: 505")
	s.kubectl("annotate configmap c0 --overwrite theme=light", "")
	s.kubectl("label configmap c1 hidden=yes", "")
	s.kubectl("delete configmap c2", "")
	s.kubectl("annotate configmap c3 --overwrite theme=unreadable", "")
	secret("early", "step: three, reconcile: dark, after: '0.5'")
	s.logs("reconciled dark: 501")
	s.logs(`default/c3\" cannot be indexed`)

	// A change that fails is reported, holds up no other, and is told once it can be.
	secret("poison", "fail: 'yes'")
	s.shows("get plugin watcher -o json", "a change to secrets default/poison: it was told to fail")
	s.kubectl("create -f -", "{apiVersion: v1, kind: Secret, metadata: {name: a, annotations: {reconcile: light}}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: b, annotations: {reconcile: other}}}")
	s.logs("reconciled light: 6")
	s.logs("reconciled other: 0")
	secret("poison", "step: cured")
	s.logs("heard () to poison(cured)")
	eventually(t, "the failure to go", func() bool { return !strings.Contains(s.kubectl("get plugin watcher -o json", ""), "told to fail") })
	s.kubectl("delete secret early", "")
	s.logs("heard early(three) to ()")

	for index := range 4 {
		secret(fmt.Sprint("flood", index), "flood: '30000'")
	}
	s.shows("get plugin watcher -o json", "it has asked for 100000 more reconciles than there are objects")

	// Neither the ConfigMaps that it is for, nor its reads, nor its terminal error have brought a reconcile, and no two have overlapped.
	steps := regexp.MustCompile(`(began|reconciled) ([\w-]+)`).FindAllStringSubmatch(s.log(), -1)
	for index, step := range steps {
		if len(steps) != 12 || step[1] != []string{"began", "reconciled"}[index%2] {
			t.Fatalf("got %q", steps)
		}
	}
}

func TestLongNoTwoInstancesDrawTheSameNumbers(t *testing.T) {
	for language, edits := range map[string][]string{
		"python": {"plugin.py", "from wasm_apiserver", "import random\nfrom wasm_apiserver", `"a ConfigMap needs the label team"`, `f"drew {random.random()}"`},
		"js":     {"plugin.ts", `"a ConfigMap needs the label team"`, "`drew ${Math.random()}`"},
	} {
		dir := t.TempDir() + "/dice"
		mustAuthor(t, "new", dir, "--lang", language, "--template", "policy")
		source := strings.NewReplacer(edits[1:]...).Replace(string(must(os.ReadFile(dir + "/" + edits[0]))))
		must(0, os.WriteFile(dir+"/"+edits[0], []byte(source), 0o600))
		s := serving(t, dir)
		first, second := s.kubectl("create configmap a", ""), s.kubectl("create configmap a", "")
		if says(t, first, "drew 0."); first == second {
			t.Errorf("in %s, both said %s", language, first)
		}
	}
}
