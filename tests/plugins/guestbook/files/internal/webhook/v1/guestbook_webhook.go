package v1

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	webv1 "example.com/guestbook/api/v1"
)

// +kubebuilder:webhook:path=/mutate-web-example-com-v1-guestbook,mutating=true,failurePolicy=fail,sideEffects=None,groups=web.example.com,resources=guestbooks,verbs=create;update,versions=v1,name=mguestbook-v1.kb.io,admissionReviewVersions=v1
// +kubebuilder:webhook:path=/validate-web-example-com-v1-guestbook,mutating=false,failurePolicy=fail,sideEffects=None,groups=web.example.com,resources=guestbooks,verbs=create;update;delete,versions=v1,name=vguestbook-v1.kb.io,admissionReviewVersions=v1

// SetupGuestbookWebhookWithManager registers both webhooks, and conversion.
func SetupGuestbookWebhookWithManager(mgr ctrl.Manager) error {
	own := rules{mgr.GetAPIReader()}
	return ctrl.NewWebhookManagedBy(mgr, &webv1.Guestbook{}).WithDefaulter(own).WithValidator(own).Complete()
}

type rules struct{ client.Reader }

func (rules) Default(ctx context.Context, book *webv1.Guestbook) error {
	if book.Spec.PageSize == 0 {
		book.Spec.PageSize = 20
	}
	request, err := admission.RequestFromContext(ctx)
	if request.Operation == "CREATE" && book.Annotations["web.example.com/signed"] == "please" {
		book.Annotations["web.example.com/signed"] = fmt.Sprint(request.UserInfo.Groups[0], " on ", request.Resource.Resource)
	}
	return err
}

func (r rules) ValidateCreate(ctx context.Context, book *webv1.Guestbook) (admission.Warnings, error) {
	if book.Spec.Title == "panic" {
		panic("the title says so")
	}
	if book.Spec.Theme == "" {
		return nil, nil
	}
	err := r.Get(ctx, client.ObjectKey{Namespace: book.Namespace, Name: book.Spec.Theme}, &corev1.Secret{})
	if apierrors.IsNotFound(err) {
		return admission.Warnings{"there is no theme " + book.Spec.Theme + " yet"}, nil
	}
	return nil, err
}

func (rules) ValidateUpdate(_ context.Context, old, book *webv1.Guestbook) (admission.Warnings, error) {
	if book.Spec.PageSize >= old.Spec.PageSize {
		return nil, nil
	}
	found := field.ErrorList{field.Invalid(field.NewPath("spec", "pageSize"), book.Spec.PageSize, "may not shrink")}
	return nil, apierrors.NewInvalid(webv1.GroupVersion.WithKind("Guestbook").GroupKind(), book.Name, found)
}

func (rules) ValidateDelete(_ context.Context, book *webv1.Guestbook) (admission.Warnings, error) {
	if book.Labels["keep"] == "true" {
		return nil, errors.New("this guestbook is to be kept")
	}
	return nil, nil
}
