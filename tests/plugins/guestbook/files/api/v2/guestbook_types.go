package v2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "example.com/guestbook/api/v1"
)

// GuestbookSpec is what a guestbook should be.
type GuestbookSpec struct {
	Page        Page   `json:"page"`
	FarewellURL string `json:"farewellURL,omitempty"`
}

// Page is how a guestbook looks.
type Page struct {
	// +kubebuilder:validation:MaxLength=40
	Heading string `json:"heading"`
	Size    int32  `json:"size,omitempty"`
	Theme   string `json:"theme,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status

// Guestbook is a page that visitors sign.
type Guestbook struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              GuestbookSpec `json:"spec"`
	// +optional
	Status v1.GuestbookStatus `json:"status,omitzero"`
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
