package clients

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// reach makes kubectl, and the clients that it returns, use this address.
func (c *cluster) reach(address string) *kubernetes.Clientset {
	config := must(clientcmd.LoadFromFile(c.dir + "/data0/admin.kubeconfig"))
	for _, own := range config.Clusters {
		own.Server = "https://" + address
	}
	must(0, clientcmd.WriteToFile(*config, c.dir+"/data/admin.kubeconfig"))
	c.config = must(clientcmd.BuildConfigFromFlags("", c.dir+"/data/admin.kubeconfig"))
	c.config.QPS = -1
	return c.clientset()
}

const statefulSet = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, serviceName: db, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: postgres}]}}}}`

func TestLongWorkloadsRunUnderTheRealControllerManagerAndScheduler(t *testing.T) {
	compileWorkloads(t)
	c, address := behindNginx(t, "proxy.conf", workloadFlags)
	client, kubectl := c.reach(address), func(words string) string { t.Helper(); return c.run(tool("kubectl"), words) }
	for number := range 2 {
		runKubelet(t, client, number)
	}
	const common = "--kubeconfig=data/admin.kubeconfig --secure-port=0"
	// The stand-in for the kubelet sends no heartbeats.
	c.background(tool("kube-controller-manager"), strings.Fields(common+" --node-monitor-grace-period=1h")...)
	c.background(tool("kube-scheduler"), strings.Fields(common)...)

	kubectl("create deployment nginx --image nginx:1.28 --replicas 2")
	says(t, kubectl("rollout status deployment nginx --timeout 2m"), "successfully rolled out")
	says(t, kubectl("get pods -o jsonpath={.items[*].metadata.ownerReferences[0].kind}"), "ReplicaSet ReplicaSet")
	kubectl("expose deployment nginx --port 80")
	c.shows("get endpointslices -l kubernetes.io/service-name=nginx", "10.244.")
	kubectl("set image deployment/nginx nginx=nginx:1.29")
	kubectl("rollout status deployment nginx --timeout 2m")
	kubectl("rollout undo deployment nginx")
	kubectl("scale deployment nginx --replicas 4")
	kubectl("rollout status deployment nginx --timeout 2m")
	c.shows("get deployment nginx -o jsonpath={.status.readyReplicas}:{..image}", "4:nginx:1.28")
	says(t, kubectl("rollout history deployment nginx"), "\n3 ")

	says(t, c.kubectl("apply -f -", statefulSet), "created")
	kubectl("rollout status statefulset db --timeout 2m")
	kubectl("create job once --image busybox")
	kubectl("wait job once --for condition=Complete --timeout 2m")
	all := kubectl("get all")
	for _, row := range []string{"pod/db-1 ", "service/nginx ", "deployment.apps/nginx ", "replicaset.apps/nginx-", "statefulset.apps/db ", "job.batch/once "} {
		says(t, all, row)
	}

	kubectl("create poddisruptionbudget nginx --selector app=nginx --min-available 3")
	c.shows("get poddisruptionbudget nginx -o jsonpath={.status.disruptionsAllowed}", "1")
	says(t, kubectl("get pods -l app=nginx -o jsonpath={..nodeName}"), "node0")
	says(t, kubectl("drain node0 --timeout 2m"), "node/node0 drained")
	says(t, kubectl("get pods --field-selector spec.nodeName=node0"), "No resources found")
	c.shows("get deployment nginx -o jsonpath={.status.readyReplicas}", "4")

	kubectl("delete deployment,statefulset,job --all --cascade=foreground --timeout 2m")
	c.shows("get pods", "No resources found")
}

func TestLongWorkloadsGiveNoAddressOrPortTwiceThroughAKill(t *testing.T) {
	// Both ranges have only a few values to spare, so that writes want the same ones. One address is the server's.
	const services, addresses, ports = 1000, 1021, 1021
	compileWorkloads(t)
	c := newCluster(t)
	c.start(1, workloadFlags+" --service-cluster-ip-range=10.0.0.0/22 --service-node-port-range=30000-31020")
	var clients []*kubernetes.Clientset
	for _, replica := range c.replicas[:2] {
		clients = append(clients, c.reach(replica.address))
	}
	c.replicas[2].signal(syscall.SIGTERM)
	create := func(replica int, name string) error {
		service := &core.Service{ObjectMeta: meta.ObjectMeta{Name: name}, Spec: core.ServiceSpec{Type: "NodePort", Ports: []core.ServicePort{{Port: 80}}}}
		_, err := clients[replica%2].CoreV1().Services("default").Create(t.Context(), service, meta.CreateOptions{})
		return err
	}

	var made, failed atomic.Int64
	var writers sync.WaitGroup
	for index := range services {
		writers.Go(func() {
			// A write that the kill cut off may have been stored.
			for turn := index; t.Context().Err() == nil; turn++ {
				if err := create(turn, fmt.Sprint("s", index)); err == nil || errors.IsAlreadyExists(err) {
					made.Add(1)
					return
				}
				failed.Add(1)
			}
		})
	}
	eventually(t, "a third of the Services", func() bool { return made.Load() > services/3 })
	c.replicas[0].signal(syscall.SIGKILL)
	c.replicas[0].launch()
	for goal := int64(services / 2); goal <= services; goal += services / 10 {
		eventually(t, fmt.Sprint(goal, " Services"), func() bool { return made.Load() >= goal })
	}
	writers.Wait()
	if failed.Load() == 0 {
		t.Error("the kill cut off no write")
	}
	c.replicas[0].awaitHealth()

	// Nothing has leaked if just as many more fit as the ranges have room for, also after some are deleted.
	for index := range 10 {
		must(0, clients[0].CoreV1().Services("default").Delete(t.Context(), fmt.Sprint("s", index), meta.DeleteOptions{}))
	}
	for index := range addresses - services + 10 {
		must(0, create(index, fmt.Sprint("more", index)))
	}
	says(t, fmt.Sprint(create(0, "too-many")), "range is full")
	taken := map[string]bool{}
	for _, service := range must(clients[1].CoreV1().Services("").List(t.Context(), meta.ListOptions{})).Items {
		taken[service.Spec.ClusterIP], taken[strconv.Itoa(int(service.Spec.Ports[0].NodePort))] = true, true
	}
	// The server's own Service adds its address, and the port 0.
	if len(taken) != addresses+ports+2 {
		t.Errorf("%d different addresses and ports are in use", len(taken))
	}
}

func TestLongWorkloadsListTheLiveReplicasAsTheKubernetesService(t *testing.T) {
	compileWorkloads(t)
	c := newCluster(t)
	c.start(1, workloadFlags+" --service-cluster-ip-range=10.96.0.0/16")
	c.reach(c.replicas[0].address)
	c.shows("get service kubernetes -o jsonpath={.spec.clusterIP}", "10.96.0.1")
	lists := func(replicas ...*node) {
		t.Helper()
		for _, words := range []string{"endpoints kubernetes", "endpointslices -l kubernetes.io/service-name=kubernetes"} {
			eventually(t, words, func() bool {
				ports := c.kubectl("get "+words+" -o jsonpath={..port}", "")
				for _, replica := range replicas {
					if !strings.Contains(ports, strings.Split(replica.address, ":")[1]) {
						return false
					}
				}
				return len(strings.Fields(ports[strings.LastIndex(ports, "\n")+1:])) == len(replicas)
			})
		}
	}
	lists(c.replicas...)
	c.replicas[1].signal(syscall.SIGTERM)
	lists(c.replicas[0], c.replicas[2])
	c.replicas[2].signal(syscall.SIGKILL)
	lists(c.replicas[0])

	advertised := startWorkloads(t, "--advertise-address=192.0.2.7")
	advertised.shows("get endpointslice kubernetes -o jsonpath={..addresses}", `["192.0.2.7"]`)
	refusal, _ := advertised.command(binary, "serve", "--secure-port=0", "--data-dir=other", "--advertise-address=fd00::5").CombinedOutput()
	says(t, string(refusal), "must be of the same IP family")
	none := startWorkloads(t, "--endpoint-reconciler-type=none")
	none.shows("get service kubernetes", "10.0.0.1")
	says(t, none.kubectl("get endpoints,endpointslices", ""), "No resources found")
}

// as is the same server, for whoever has this token.
func (s *server) as(token string) *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = strings.TrimSpace(token)
	return kubernetes.NewForConfigOrDie(config)
}

func TestLongWorkloadsServeAnOperatorsBundleAChartAndWebapp(t *testing.T) {
	s := startWorkloads(t, "--plugin "+root+"/target/plugins/webapp.wasm")
	kubectl := func(words string) string { t.Helper(); return s.run(tool("kubectl"), words) }
	bundle := string(must(os.ReadFile("testdata/operator-bundle.yaml")))
	says(t, s.kubectl("apply -f -", bundle), "deployment.apps/operator created")
	// kubectl removes a container only if OpenAPI gives it the merge key.
	says(t, s.kubectl("apply -f -", strings.Replace(bundle, "{name: metrics, image: proxy}", "", 1)), "deployment.apps/operator configured")
	says(t, kubectl("get deployment operator -n system -o jsonpath=[{..containers[*].name}]"), "[manager]")
	says(t, kubectl("explain deployment.spec.template.spec.containers.ports"), "<[]ContainerPort>")

	operator := s.as(kubectl("create token operator -n system")).CoreV1()
	pod := must(operator.Pods("system").Create(t.Context(), &core.Pod{
		ObjectMeta: meta.ObjectMeta{Name: "db-0"}, Spec: core.PodSpec{Containers: []core.Container{{Name: "db", Image: "db"}}},
	}, meta.CreateOptions{}))
	service := must(operator.Services("system").Create(t.Context(), &core.Service{
		ObjectMeta: meta.ObjectMeta{Name: "db"}, Spec: core.ServiceSpec{ClusterIP: "None", Selector: map[string]string{"app": "db"}},
	}, meta.CreateOptions{}))
	says(t, fmt.Sprint(pod.Spec.ServiceAccountName, service.Spec.ClusterIPs), "default[None]")
	if _, err := operator.Pods("default").List(t.Context(), meta.ListOptions{}); !errors.IsForbidden(err) {
		t.Errorf("outside its Role: %v", err)
	}
	for _, words := range []string{"logs db-0", "exec db-0 -- ls", "attach db-0"} {
		says(t, s.kubectl("-n system "+words, ""), "this server runs no containers")
	}
	kubectl(`patch pod db-0 -n system --subresource status -p {"status":{"phase":"Running"}}`)
	says(t, s.kubectl("-n system port-forward db-0 :80", ""), "this server runs no containers")

	s.shows("get serviceaccount default -n system", "AGE")
	says(t, s.kubectl("create token operator -n system --bound-object-kind Pod --bound-object-name db-0", ""), "different serviceaccount name")
	bound := kubectl("create token default -n system --bound-object-kind Pod --bound-object-name db-0")
	review := fmt.Sprintf(`{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: %s}}`, strings.TrimSpace(bound))
	says(t, s.kubectl("create -f - -o jsonpath={.status.user.extra}", review), `"authentication.kubernetes.io/pod-name":["db-0"]`)
	kubectl("delete pod db-0 -n system")
	if _, err := s.as(bound).ServerGroups(); !errors.IsUnauthorized(err) {
		t.Errorf("the token outlives its Pod: %v", err)
	}
	// The collector goes on through a Job, though a client's delete would orphan its Pods.
	kubectl("create cronjob nightly -n system --image a --schedule @daily")
	kubectl("create job tonight -n system --from cronjob/nightly")
	kubectl("run worker -n system --image a")
	references := "[{apiVersion: batch/v1, kind: Job, name: tonight, uid: " + kubectl("get job tonight -n system -o jsonpath={.metadata.uid}") + "}]"
	says(t, s.kubectl("patch pod worker -n system --patch-file /dev/stdin", "metadata: {ownerReferences: "+references+"}"), "patched")
	kubectl("delete cronjob nightly -n system")
	s.shows("get pod worker -n system", "NotFound")

	kubectl("run left --image a -n system")
	kubectl("delete namespace system --timeout 2m")
	says(t, kubectl("get pods,deployments -A"), "No resources found")

	helm := func(words string) { t.Helper(); s.run(tool("helm"), words) }
	helm("create demo")
	helm("install demo ./demo --set ingress.enabled=true,autoscaling.enabled=true")
	says(t, kubectl("get ingress,hpa -o name"), "demo\nhorizontalpodautoscaler")
	helm("upgrade demo ./demo --set replicaCount=3,service.type=NodePort")
	says(t, kubectl("get deployment,service demo -o jsonpath={..spec.replicas}{..spec.type}"), "3NodePort")
	helm("uninstall demo --wait")
	says(t, kubectl("get deployment,ingress,hpa"), "No resources found")

	says(t, s.kubectl("create -f -", `{apiVersion: apps.example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: shop, port: 80}}`), "created")
	s.shows("get service shop", "10.0.0.")
	kubectl(`patch deployment shop --subresource status -p {"status":{"observedGeneration":1,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}}`)
	kubectl("wait webapp shop --for condition=Ready --timeout 2m")
	kubectl("delete webapp shop")
	s.shows("get deployments", "No resources found")
}

func TestLongWorkloadsTakeAPrivilegedPodOnlyWithTheFlag(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, securityContext: {privileged: true}}]}}"
	for flag, answer := range map[string]string{"": "disallowed by cluster policy", "--allow-privileged": "pod/a created"} {
		says(t, startWorkloads(t, "--disable-admission-plugins=ServiceAccount "+flag).kubectl("create -f -", pod), answer)
	}
}
