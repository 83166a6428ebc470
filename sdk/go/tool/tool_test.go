package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/controller-tools/pkg/rbac"
)

const mainFile = `package main

import (
	"flag"
	"os"
	"time"

	"example.com/shop/controllers"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

var log = ctrl.Log

func unused() {}

func double(period time.Duration) time.Duration { return 2 * period }

func main() { os.Exit(len(run().Error())) }

func run() error {
	var period time.Duration
	var probes string
	flag.DurationVar(&period, "period", time.Minute, "")
	flag.StringVar(&probes, "probes", "", "")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	metricsCertWatcher, err := certwatcher.New("a", "b")
	if err != nil {
		return err
	}
	config := ctrl.GetConfigOrDie()
	options := ctrl.Options{Scheme: controllers.Scheme, HealthProbeBindAddress: probes}
	options.Cache.SyncPeriod = &period
	clients, err := kubernetes.NewForConfig(config)
	if err != nil {
		panic("no clients")
	}
	manager, err := ctrl.NewManager(config, options)
	ctx := ctrl.SetupSignalHandler()
	shop := &controllers.Shop{Clients: clients}
	shop.Period = double(period)
	log.Info("ready", "period", period, "probes", probes)
	if err = shop.SetupWithManager(ctx, manager); err != nil {
		return err
	}
	if err := controllers.Extend(shop); err != nil {
		return err
	}
	if period > 0 {
		controllers.SetupWebhook(manager)
		manager.AddReadyzCheck("webhook", nil)
	}
	manager.Add(controllers.Runnable(shop.Start))
	manager.Add(metricsCertWatcher)
	manager.AddHealthzCheck("healthz", nil)
	return manager.Start(ctx)
}
`

func entryOf(t *testing.T, source string) (string, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("main.go", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	err := writeEntry("shop")
	entry, _ := os.ReadFile(entryFile)
	return string(entry), err
}

func TestTheEntryKeepsWhatSetUpDependsOnAndNothingOfTheProcess(t *testing.T) {
	entry, err := entryOf(t, "\uFEFF"+strings.ReplaceAll(mainFile, "\n", "\r\n"))
	if err != nil || !isIgnored.MatchString(entry) {
		t.Fatal(entry, err)
	}
	for _, kept := range []string{
		"flag.DurationVar(&period", "config := kubebuilder.GetConfigOrDie()", "ctrl.Options{Scheme: controllers.Scheme}", "SyncPeriod = &period",
		`panic("no clients")`, `kubebuilder.NewManager("shop", options)`, "kubebuilder.SetupSignalHandler()", "shop.Period = double(period)",
		"func double(", "Extend(shop)", "SetupWebhook(manager)", "Runnable(shop.Start)", "shop.SetupWithManager(", "return nil\n}", "if err := run(); err != nil",
	} {
		if !strings.Contains(entry, kept) {
			t.Errorf("it lacks %s:\n%s", kept, entry)
		}
	}
	for _, dropped := range []string{"probes", "zap", "atcher", "Healthz", "Start(", "unused", "client/auth", `"os"`, "var log"} {
		if strings.Contains(entry, dropped) {
			t.Errorf("it has %s:\n%s", dropped, entry)
		}
	}
}

func TestAProjectThatCannotBeReadIsToldToWriteItsEntryByHand(t *testing.T) {
	for _, source := range []string{"package main\nfunc main() {}", strings.Replace(mainFile, "func run()", "func run(name string)", 1)} {
		if entry, err := entryOf(t, source); entry != "" || err == nil || !strings.Contains(err.Error(), "by hand") {
			t.Errorf("got %v and %s", err, entry)
		}
	}
}

func TestCallsThatNeedAProcessAreFoundUnderAnyImportName(t *testing.T) {
	found := findUnsupported("a.go", `package a
import (sockets "net"; "os")
func a() { sockets.Dial("", ""); sockets.ParseIP(""); os.Getenv("")
	os.ReadFile("") }
func b(os thing) { os.Open() }`)
	if len(found) != 2 || !strings.HasPrefix(found[0], "a.go:3: sockets.Dial cannot work") || !strings.HasPrefix(found[1], "a.go:4: os.ReadFile cannot work") {
		t.Errorf("got %q", found)
	}
}

func TestRBACMarkersBecomeGrants(t *testing.T) {
	grants := append(
		grantsOf(rbac.Rule{Groups: []string{"core"}, Resources: []string{"secrets"}, Verbs: []string{"get", "patch"}, ResourceNames: []string{"a"}}),
		grantsOf(rbac.Rule{Groups: []string{""}, Resources: []string{"secrets", "pods"}, Verbs: []string{"get", "create"}})...)
	if got := fmt.Sprint(merged(grants)); got != "[{ pods [create get] [] []} { secrets [create get] [] []} { secrets [patch] [] [a]}]" {
		t.Errorf("got %s", got)
	}
}

func TestAMisspeltMarkerIsNoticed(t *testing.T) {
	registry, err := knownMarkers()
	if err != nil {
		t.Fatal(err)
	}
	for text, isUnknown := range map[string]bool{
		"+kubebuilder:validation:Minimun=0":                          true,
		"+kubebuilder:defualt=free":                                  true,
		"+plugin:confg":                                              true,
		"+kubebuilder:validation:Minimum=0":                          false,
		"+kubebuilder:default:=free":                                 false,
		"+kubebuilder:subresource:status":                            false,
		`+kubebuilder:validation:XValidation:rule="self == oldSelf"`: false,
		"+kubebuilder:rbac:groups=a,resources=b,verbs=get":           false,
		"+kubebuilder:scaffold:imports":                              false,
		"+plugin:config":                                             false,
		"+k8s:openapi-gen=true":                                      false,
	} {
		if isUnknownMarker(registry, text) != isUnknown {
			t.Errorf("%s: want %v", text, isUnknown)
		}
	}
}
