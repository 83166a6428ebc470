package controller

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	webv1 "example.com/guestbook/api/v1"
)

const (
	finalizer  = "web.example.com/farewell"
	themeIndex = ".spec.theme"
)

// GuestbookReconciler keeps each guestbook's page in a ConfigMap.
type GuestbookReconciler struct {
	client.Client
	Scheme   *runtime.Scheme
	recorder events.EventRecorder
}

// +kubebuilder:rbac:groups=web.example.com,resources=guestbooks,verbs=get;list;watch;update;patch
// +kubebuilder:rbac:groups=web.example.com,resources=guestbooks/status;guestbooks/finalizers,verbs=update
// +kubebuilder:rbac:groups=core,resources=configmaps,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reconcile implements reconcile.Reconciler.
func (r *GuestbookReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	book := &webv1.Guestbook{}
	if err := r.Get(ctx, request.NamespacedName, book); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !book.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.finalize(ctx, book)
	}
	if controllerutil.AddFinalizer(book, finalizer) {
		if err := r.Update(ctx, book); err != nil {
			return ctrl.Result{}, err
		}
	}
	theme := &corev1.Secret{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: book.Namespace, Name: book.Spec.Theme}, theme); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	page := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: book.Namespace, Name: book.Name}}
	result, err := controllerutil.CreateOrUpdate(ctx, r.Client, page, func() error {
		page.Data = map[string]string{"title": book.Spec.Title, "color": string(theme.Data["color"])}
		return ctrl.SetControllerReference(book, page, r.Scheme)
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	if result == controllerutil.OperationResultCreated {
		ctrl.LoggerFrom(ctx).Info("published a page", "title", book.Spec.Title)
		r.recorder.Eventf(book, nil, corev1.EventTypeNormal, "Published", "Publish", "The title is %s", book.Spec.Title)
		r.recorder.Eventf(page, book, corev1.EventTypeNormal, "Written", "Publish", "For a guestbook")
	}
	book.Status.Reconciles++
	if book.Status.Token == "" {
		book.Status.Token = rand.String(16)
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Published", ObservedGeneration: book.Generation}
	meta.SetStatusCondition(&book.Status.Conditions, ready)
	return ctrl.Result{}, r.Status().Update(ctx, book)
}

func (r *GuestbookReconciler) finalize(ctx context.Context, book *webv1.Guestbook) error {
	if !controllerutil.RemoveFinalizer(book, finalizer) {
		return nil
	}
	if book.Spec.FarewellURL != "" {
		response, err := (&http.Client{Timeout: 5 * time.Second}).Post(book.Spec.FarewellURL, "text/plain", strings.NewReader(book.Name))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the farewell got %s", response.Status)
		}
	}
	return r.Update(ctx, book)
}

func (r *GuestbookReconciler) booksWith(ctx context.Context, theme client.Object) (requests []ctrl.Request) {
	var books webv1.GuestbookList
	if err := r.List(ctx, &books, client.InNamespace(theme.GetNamespace()), client.MatchingFields{themeIndex: theme.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot list guestbooks")
	}
	for _, book := range books.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&book)})
	}
	return requests
}

// announce is a runnable that ends.
func (r *GuestbookReconciler) announce(ctx context.Context) error {
	patch := client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"labels": {"guestbooks": "open"}}}`))
	return r.Patch(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, patch)
}

// SetupWithManager registers the controller.
func (r *GuestbookReconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.recorder = mgr.GetEventRecorder("guestbook")
	byTheme := func(book client.Object) []string { return []string{book.(*webv1.Guestbook).Spec.Theme} }
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &webv1.Guestbook{}, themeIndex, byTheme); err != nil {
		return err
	}
	if err := mgr.Add(manager.RunnableFunc(r.announce)); err != nil {
		return err
	}
	isOurs := predicate.NewPredicateFuncs(func(book client.Object) bool { return book.GetLabels()["ignore"] != "true" })
	return ctrl.NewControllerManagedBy(mgr).
		For(&webv1.Guestbook{}, builder.WithPredicates(isOurs, predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.booksWith)).
		Complete(r)
}
