package clients

import (
	"context"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func newSite() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Site"}}
}

// publish copies a Site's title into a ConfigMap that it owns, into its status, and into an event.
func publish(manager ctrl.Manager) reconcile.Func {
	api, events := manager.GetClient(), manager.GetEventRecorderFor("sites")
	return func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		site := newSite()
		if err := api.Get(ctx, request.NamespacedName, site); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		title, _, _ := unstructured.NestedString(site.Object, "spec", "title")
		page := &core.ConfigMap{ObjectMeta: meta.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
		_, err := ctrl.CreateOrUpdate(ctx, api, page, func() error {
			page.Data = map[string]string{"title": title}
			return ctrl.SetControllerReference(site, page, manager.GetScheme())
		})
		if err != nil {
			return ctrl.Result{}, err
		}
		events.Event(site, "Normal", "Published", title)
		site.Object["status"] = map[string]any{"published": title}
		return ctrl.Result{}, api.Status().Update(ctx, site)
	}
}

func TestHelmInstallsAnOperatorThatRunsUnderItsServiceAccount(t *testing.T) {
	s, helm, release := start(t), tool("helm"), " sites "+root+"/tests/clients/chart --namespace web"
	s.run(helm, "install"+release+" --create-namespace --set title=first")
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = strings.TrimSpace(s.kubectl("-n web create token operator", ""))
	manager := must(ctrl.NewManager(config, ctrl.Options{
		LeaderElection: true, LeaderElectionID: "sites", LeaderElectionNamespace: "web",
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{"web": {}}}, Metrics: metrics.Options{BindAddress: "0"},
	}))
	must(0, ctrl.NewControllerManagedBy(manager).For(newSite()).Owns(&core.ConfigMap{}).Complete(publish(manager)))
	go func() { _ = manager.Start(t.Context()) }()

	s.shows("-n web get site home -o yaml", "published: first")
	s.shows("-n web describe site home", "Published  ")
	s.run(helm, "upgrade"+release+" --set title=second")
	s.shows("-n web get configmap home -o yaml", "title: second")
	s.kubectl("-n web delete site home", "")
	s.shows("-n web get configmap home", "NotFound")
	s.run(helm, "uninstall sites --namespace web")
	s.shows("-n web get serviceaccount operator", "NotFound")
}
