package clients

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	hookserver "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func startEnvtest(t *testing.T, environment *envtest.Environment) *kubernetes.Clientset {
	config := must(environment.Start())
	t.Cleanup(func() { must(0, environment.Stop()) })
	return kubernetes.NewForConfigOrDie(config)
}

func TestEnvtestRunsUsWithOneVariableAndItsNamespacesGo(t *testing.T) {
	// The name has what a shell would split or expand.
	dir := t.TempDir() + "/it's $here"
	inProject(t, root, binary, "envtest", dir, "--plugin", root+"/target/plugins/wardle.wasm")
	for variable, value := range map[string]string{"KUBEBUILDER_ASSETS": dir, "TEST_ASSET_KUBE_APISERVER": dir + "/kube-apiserver"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			if value != dir {
				t.Setenv("TEST_ASSET_ETCD", tool("etcd"))
			}
			environment := &envtest.Environment{CRDDirectoryPaths: []string{"../chart/crds"}}
			environment.WebhookInstallOptions.Paths = []string{"testdata/webhook.yaml"}
			client := startEnvtest(t, environment)
			options := environment.WebhookInstallOptions
			hooks := hookserver.NewServer(hookserver.Options{Host: options.LocalServingHost, Port: options.LocalServingPort, CertDir: options.LocalServingCertDir})
			hooks.Register("/refuse", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
				return admission.Denied("the webhook was reached")
			})})
			go func() { _ = hooks.Start(t.Context()) }()
			eventually(t, "the webhook's refusal", func() bool {
				_, err := client.CoreV1().Secrets("default").Create(t.Context(), &core.Secret{ObjectMeta: meta.ObjectMeta{GenerateName: "a"}}, meta.CreateOptions{})
				return strings.Contains(fmt.Sprint(err), "the webhook was reached")
			})
			must(client.ServerResourcesForGroupVersion("wardle.k8s.io/v1beta1"))
			stranger := must(environment.AddUser(envtest.User{Name: "stranger"}, nil))
			if _, err := kubernetes.NewForConfigOrDie(stranger.Config()).CoreV1().Secrets("").List(t.Context(), meta.ListOptions{}); !errors.IsForbidden(err) {
				t.Errorf("a user with no role: %v", err)
			}
			must(client.CoreV1().Namespaces().Create(t.Context(), &core.Namespace{ObjectMeta: meta.ObjectMeta{Name: "a"}}, meta.CreateOptions{}))
			must(0, client.CoreV1().Namespaces().Delete(t.Context(), "a", meta.DeleteOptions{}))
			eventually(t, "the namespace to go", func() bool {
				_, err := client.CoreV1().Namespaces().Get(t.Context(), "a", meta.GetOptions{})
				return errors.IsNotFound(err)
			})
		})
	}

	real := t.TempDir()
	must(0, os.WriteFile(real+"/kube-apiserver", []byte("\x7fELF"), 0o700))
	output, _ := (&server{dir: real}).command(binary, "envtest", ".").CombinedOutput()
	says(t, string(output), "is another program")
	says(t, string(must(os.ReadFile(real+"/kube-apiserver"))), "ELF")
}

func TestLongWorkloadsInstallAndPassKubebuildersEnvtestSuiteUnchanged(t *testing.T) {
	// The optimising compiler takes longer over this plugin than one request may last.
	s, assets, project := start(t), t.TempDir(), t.TempDir()
	says(t, s.run(binary, "plugin install --grant --allow-reserved-groups "+workloads), "workloads 1.34.3 is being served")
	must(0, os.Symlink(s.dir+"/data/compiled", assets+"/compiled"))
	inProject(t, root, binary, "envtest", assets, "--plugin", workloads)
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	for _, words := range []string{
		"init --domain example.com --repo example.com/shop --project-name shop",
		// This plugin's suite goes through a Deployment.
		"create api --group web --version v1 --kind Shop --image nginx --plugins deploy-image/v1-alpha --make=false --manifests=false",
		"create webhook --group web --version v1 --kind Shop --defaulting --programmatic-validation --make=false",
	} {
		inProject(t, project, "go", strings.Fields("run sigs.k8s.io/kubebuilder/v4@v4.16.0 "+words)...)
	}
	inProject(t, project, "go", strings.Fields("run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd webhook paths=./... output:crd:artifacts:config=config/crd/bases")...)
	inProject(t, project, "go", "mod", "tidy")
	output := inProject(t, project, "go", "test", "-count=1", "./internal/...")
	says(t, output, "ok  \texample.com/shop/internal/controller")
	says(t, output, "ok  \texample.com/shop/internal/webhook/v1")

	// What envtest's own server leaves behind goes here.
	client, ctx, named := startEnvtest(t, &envtest.Environment{}), t.Context(), meta.ObjectMeta{Name: "a"}
	must(client.CoreV1().Namespaces().Create(ctx, &core.Namespace{ObjectMeta: named}, meta.CreateOptions{}))
	for _, sample := range samples() {
		switch own := sample.(type) {
		case *core.PersistentVolumeClaim:
			own.ObjectMeta = named
			must(client.CoreV1().PersistentVolumeClaims("a").Create(ctx, own, meta.CreateOptions{}))
		case *apps.Deployment:
			own.ObjectMeta = named
			must(client.AppsV1().Deployments("a").Create(ctx, own, meta.CreateOptions{}))
		case *core.Pod:
			own.ObjectMeta, own.Spec.ServiceAccountName = named, "absent"
			must(client.CoreV1().Pods("a").Create(ctx, own, meta.CreateOptions{}))
		}
	}
	must(0, client.CoreV1().Namespaces().Delete(ctx, "a", meta.DeleteOptions{}))
	eventually(t, "the namespace to go", func() bool {
		_, err := client.CoreV1().Namespaces().Get(ctx, "a", meta.GetOptions{})
		return errors.IsNotFound(err)
	})
}
