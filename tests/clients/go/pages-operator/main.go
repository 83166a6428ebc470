// Command pages-operator is the benchmark's peer for tests/plugins/pages: the same controller, on controller-runtime.
// It is set up to be quick: typed objects, as many workers as the plugin has, no rate limit, election or logging.
package main

import (
	"context"
	"os"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

type Page struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Text string `json:"text"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status"`
}

func (page *Page) DeepCopyObject() runtime.Object {
	copied := *page
	page.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

type PageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Page `json:"items"`
}

func (list *PageList) DeepCopyObject() runtime.Object {
	copied := *list
	copied.Items = slices.Clone(list.Items)
	for index := range copied.Items {
		copied.Items[index] = *list.Items[index].DeepCopyObject().(*Page)
	}
	return &copied
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var page Page
	if err := r.Get(ctx, request.NamespacedName, &page); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for _, part := range []string{"head", "body"} {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: page.Namespace, Name: page.Name + "-" + part}}
		fill := func() error {
			child.Data = map[string]string{"text": page.Spec.Text}
			return ctrl.SetControllerReference(&page, child, r.Scheme())
		}
		if _, err := ctrl.CreateOrUpdate(ctx, r.Client, child, fill); err != nil {
			return ctrl.Result{}, err
		}
	}
	if page.Status.ObservedGeneration == page.Generation {
		return ctrl.Result{}, nil
	}
	page.Status.ObservedGeneration = page.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &page)
}

// The arguments are the server's URL, which is on loopback, and a token.
func main() {
	ctrl.SetLogger(logr.Discard())
	version := schema.GroupVersion{Group: "bench.example.com", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &Page{}, &PageList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
	config := &rest.Config{Host: os.Args[1], BearerToken: os.Args[2], QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	manager, err := ctrl.NewManager(config, ctrl.Options{Metrics: server.Options{BindAddress: "0"}})
	if err == nil {
		builder := ctrl.NewControllerManagedBy(manager).For(&Page{}).Owns(&corev1.ConfigMap{})
		err = builder.WithOptions(controller.Options{MaxConcurrentReconciles: 32}).Complete(reconciler{manager.GetClient()})
	}
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		panic(err)
	}
}
