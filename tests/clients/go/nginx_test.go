package clients

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/clientcmd"
)

// issue makes NAME.crt and NAME.key.
func (c *cluster) issue(name, ca, subject string) {
	words := []string{"req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", name + ".key", "-out", name + ".crt", "-subj", subject}
	if ca != "" {
		words = append(words, "-CA", ca+".crt", "-CAkey", ca+".key", "-addext", "basicConstraints=CA:false", "-addext", "subjectAltName=IP:127.0.0.1")
	}
	must(c.command(tool("openssl"), words...).Output())
}

// behindNginx starts the replicas with the flags that the config's comment asks for, and returns nginx's address.
func behindNginx(t *testing.T, name, flags string) (*cluster, string) {
	c, address, config := newCluster(t), freeAddress(), string(must(os.ReadFile(root+"/deploy/nginx/"+name)))
	c.issue("proxy-ca", "", "/CN=proxies")
	c.issue("proxy", "proxy-ca", "/CN=nginx")
	for line := range strings.Lines(config) {
		if rest, isFlag := strings.CutPrefix(line, "#   --"); isFlag {
			flags += " --" + strings.Replace(rest, "5s", "1s", 1)
		}
	}
	c.start(1, flags)
	for _, file := range []string{"serving-ca.crt", "serving-ca.key", "client-ca.crt", "client-ca.key"} {
		must(0, os.Symlink("data0/"+file, c.dir+"/"+file))
	}
	c.issue("nginx", "serving-ca", "/CN=nginx")

	for index, replica := range c.replicas {
		config = strings.Replace(config, fmt.Sprintf("10.0.0.%d:8443", index+1), replica.address, 1)
	}
	config = strings.Replace(config, "listen 6443", "listen "+address, 1)
	config = strings.Replace(config, "\nhttp {", "\nhttp { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; scgi_temp_path t; uwsgi_temp_path t;", 1)
	for _, module := range must(filepath.Glob(filepath.Dir(tool("nginx")) + "/../lib/nginx/modules/ngx_stream_module.so")) {
		config = "load_module " + module + ";\n" + config
	}
	must(0, os.WriteFile(c.dir+"/nginx.conf", []byte(config), 0o600))
	words := []string{"-p", c.dir, "-c", "nginx.conf", "-e", "stderr", "-g", "user root; daemon off; master_process off; pid nginx.pid; error_log stderr;"}
	if complaint, err := c.command(tool("nginx"), append(words, "-t")...).CombinedOutput(); err != nil {
		t.Fatal(string(complaint))
	}
	c.background(tool("nginx"), words...)
	eventually(t, "nginx", func() bool { return send("GET", "https://"+address+"/readyz", "", "").code == 200 })
	return c, address
}

func TestARollingRestartBehindNginxFailsNoWriteAndLeavesAnInformerEqualToTheStore(t *testing.T) {
	for _, name := range []string{"proxy.conf", "passthrough.conf"} {
		t.Run(name, func(t *testing.T) {
			c, address := behindNginx(t, name, "")
			// One replica's kubeconfig is good for all.
			config := must(clientcmd.BuildConfigFromFlags("https://"+address, c.dir+"/data2/admin.kubeconfig"))
			config.QPS = -1
			client, resource := dynamic.NewForConfigOrDie(config), schema.GroupVersionResource{Group: "wardle.k8s.io", Version: "v1beta1", Resource: "flunders"}
			informer := dynamicinformer.NewDynamicSharedInformerFactory(client, 0).ForResource(resource).Informer()
			go informer.RunWithContext(t.Context())

			var writes atomic.Int64
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			failure, objects := make(chan error, 1), client.Resource(resource).Namespace("default")
			go func() { failure <- churn(ctx, objects, &writes) }()
			for _, replica := range c.replicas {
				replica.signal(syscall.SIGTERM)
				replica.launch()
				replica.awaitHealth()
				goal := writes.Load() + 20
				eventually(t, "more writes", func() bool { return writes.Load() >= goal || len(failure) > 0 })
			}
			stop()
			must(0, <-failure)

			stored := map[string]string{}
			for _, item := range must(objects.List(t.Context(), meta.ListOptions{})).Items {
				stored[item.GetName()] = item.GetResourceVersion()
			}
			if int64(len(stored)) != (writes.Load()+1)/2 {
				t.Fatalf("%d objects are left of %d", len(stored), writes.Load())
			}
			eventually(t, "the informer to equal the store", func() bool {
				seen := map[string]string{}
				for _, item := range informer.GetStore().List() {
					seen[item.(meta.Object).GetName()] = item.(meta.Object).GetResourceVersion()
				}
				return maps.Equal(seen, stored)
			})
		})
	}
}

// churn creates objects until it is stopped, and then changes or deletes each in turn.
func churn(until context.Context, objects dynamic.ResourceInterface, writes *atomic.Int64) error {
	for ctx := context.Background(); until.Err() == nil; writes.Add(1) {
		name := fmt.Sprint("f", writes.Load())
		object := map[string]any{"apiVersion": "wardle.k8s.io/v1beta1", "kind": "Flunder", "metadata": map[string]any{"name": name}}
		_, err := objects.Create(ctx, &unstructured.Unstructured{Object: object}, meta.CreateOptions{})
		if err == nil && writes.Load()%2 == 0 {
			_, err = objects.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), meta.PatchOptions{})
		} else if err == nil {
			err = objects.Delete(ctx, name, meta.DeleteOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestTheHTTPProxyPassesOnIdentitiesSafelyAndWatchesAtOnceAndSkipsAnUnreadyReplica(t *testing.T) {
	c, address := behindNginx(t, "proxy.conf", "")
	whoAmI := func(ca, subject string) reply {
		config := &tls.Config{InsecureSkipVerify: true}
		if ca != "" {
			c.issue("user", ca, subject)
			pair := must(tls.LoadX509KeyPair(c.dir+"/user.crt", c.dir+"/user.key"))
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		}
		forged := request("POST", "https://"+address+"/apis/authentication.k8s.io/v1/selfsubjectreviews", "application/json", "{}")
		forged.Header = http.Header{"X-Remote-User": {"forged"}, "X-Remote-Group-1": {"system:masters"}, "X-Remote-Group-3": {"system:masters"}}
		return exchange(&http.Client{Transport: &http.Transport{TLSClientConfig: config}}, forged)
	}
	says(t, whoAmI("client-ca", "/O=a/OU=x/O=b/CN=alice").body, `{"groups":["b","a","system:authenticated"],"username":"alice"}`)
	says(t, whoAmI("client-ca", "/CN=eve,O=system:masters").body, "cannot be passed on")
	says(t, whoAmI("proxy-ca", "/CN=eve/O=system:masters").body, "certificate error")
	says(t, whoAmI("", "").body, "Unauthorized")
	large := request("GET", "https://"+address+flunders, "", "")
	large.Header.Set("Authorization", "Bearer "+strings.Repeat("x", 12_000))
	says(t, exchange(anyServer, large).body, `"reason":"Unauthorized"`)

	watch := must(anyServer.Do(request("GET", "https://"+address+flunders+"?watch=true", "", "")))
	defer watch.Body.Close()
	create := func(name string) reply {
		object := `{"apiVersion":"wardle.k8s.io/v1alpha1","kind":"Flunder","metadata":{"name":"` + name + `"}}`
		return exchange(anyServer, request("POST", "https://"+address+flunders, "application/json", object))
	}
	create("first")
	says(t, must(bufio.NewReader(watch.Body).ReadString('\n')), `"ADDED"`)

	// One has no store, so it never becomes ready, and another is down.
	unready := c.replicas[1]
	unready.signal(syscall.SIGKILL)
	unready.words = append(unready.words[:5], "--etcd-servers=http://"+freeAddress())
	unready.launch()
	eventually(t, "the unready replica", func() bool { return send("GET", unready.health, "", "").code == 503 })
	c.replicas[2].signal(syscall.SIGKILL)
	for index := range 9 {
		if got := create(fmt.Sprint("f", index)); got.code != 201 {
			t.Fatal(got)
		}
	}
}
