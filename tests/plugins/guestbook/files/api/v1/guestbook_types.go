package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// GuestbookSpec is what a guestbook should be.
type GuestbookSpec struct {
	// +kubebuilder:validation:MaxLength=40
	Title string `json:"title"`
	// How many entries a page has. The webhook defaults it, and it can only grow.
	PageSize int32 `json:"pageSize,omitempty"`
	// A Secret whose key "color" goes on the page.
	Theme string `json:"theme,omitempty"`
	// Is sent the guestbook's name before it goes.
	FarewellURL string `json:"farewellURL,omitempty"`
}

// GuestbookStatus is what a guestbook is.
type GuestbookStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Every reconcile changes this, so only a predicate lets the guestbook settle.
	Reconciles int32 `json:"reconciles,omitempty"`
	// Drawn once.
	Token string `json:"token,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Title,type=string,JSONPath=`.spec.title`

// Guestbook is a page that visitors sign.
type Guestbook struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              GuestbookSpec `json:"spec"`
	// +optional
	Status GuestbookStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// GuestbookList is some guestbooks.
type GuestbookList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Guestbook `json:"items"`
}

func init() {
	SchemeBuilder.Register(func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypes(SchemeGroupVersion, &Guestbook{}, &GuestbookList{})
		return nil
	})
}
