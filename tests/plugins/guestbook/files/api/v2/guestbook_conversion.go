package v2

import (
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v1 "example.com/guestbook/api/v1"
)

// ConvertTo makes the hub.
func (g *Guestbook) ConvertTo(into conversion.Hub) error {
	hub, page := into.(*v1.Guestbook), g.Spec.Page
	hub.ObjectMeta, hub.Status = g.ObjectMeta, g.Status
	hub.Spec = v1.GuestbookSpec{Title: page.Heading, PageSize: page.Size, Theme: page.Theme, FarewellURL: g.Spec.FarewellURL}
	return nil
}

// ConvertFrom reads the hub.
func (g *Guestbook) ConvertFrom(from conversion.Hub) error {
	hub := from.(*v1.Guestbook)
	g.ObjectMeta, g.Status = hub.ObjectMeta, hub.Status
	g.Spec = GuestbookSpec{Page{hub.Spec.Title, hub.Spec.PageSize, hub.Spec.Theme}, hub.Spec.FarewellURL}
	return nil
}
