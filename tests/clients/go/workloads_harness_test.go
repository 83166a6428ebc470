package clients

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// `make workloads` builds it.
var workloads = root + "/target/plugins/workloads.wasm"

// workloadFlags serve the plugin. The optimising compiler takes minutes over it, so the quick one does.
var workloadFlags = "--compile-quickly --plugin=" + workloads

func startWorkloads(t *testing.T, flags string) *server {
	s := &server{t: t, dir: t.TempDir()}
	must(0, os.MkdirAll(root+"/target/tmp/compiled", 0o700))
	must(0, os.Mkdir(s.dir+"/data", 0o700))
	must(0, os.Symlink(root+"/target/tmp/compiled", s.dir+"/data/compiled"))
	s.log = s.background(binary, strings.Fields("serve --secure-port=0 "+workloadFlags+" "+flags)...)
	s.logs("Serving on")
	s.config = must(clientcmd.BuildConfigFromFlags("", s.dir+"/data/admin.kubeconfig"))
	s.config.QPS = -1
	return s
}

// compileWorkloads fills the cache, so that replicas that start together do not each compile the plugin.
func compileWorkloads(t *testing.T) {
	t.Run("compile", func(t *testing.T) { startWorkloads(t, "") })
}

func startKubeApiserver(t *testing.T, flags string) *server {
	s, address, etcd, peer := &server{t: t, dir: t.TempDir()}, freeAddress(), "http://"+freeAddress(), "http://"+freeAddress()
	must(0, os.WriteFile(s.dir+"/tokens", []byte("admin,admin,1,system:masters\n"), 0o600))
	s.run(tool("openssl"), "genrsa -out accounts.key 2048")
	s.background(tool("etcd-3.6"), strings.Fields(fmt.Sprintf(
		"--listen-client-urls=%s --advertise-client-urls=%[1]s --listen-peer-urls=%s --initial-advertise-peer-urls=%[2]s --initial-cluster=default=%[2]s --log-level=error",
		etcd, peer))...)
	command := s.command(tool("kube-apiserver"), strings.Fields(fmt.Sprintf(
		"--etcd-servers=%s --bind-address=127.0.0.1 --secure-port=%s --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "+
			"--token-auth-file=tokens --authorization-mode=RBAC --service-account-issuer=https://kubernetes.default.svc "+
			"--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key --logging-format=text --v=0 %s",
		etcd, strings.Split(address, ":")[1], flags))...)
	must(0, command.Start())
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	eventually(t, "kube-apiserver", func() bool { return send("GET", "https://"+address+"/readyz", "", "").code == 200 })
	s.config = &rest.Config{Host: "https://" + address, BearerToken: "admin", TLSClientConfig: rest.TLSClientConfig{Insecure: true}, QPS: -1}
	return s
}

func (s *server) clientset() *kubernetes.Clientset { return kubernetes.NewForConfigOrDie(s.config) }
