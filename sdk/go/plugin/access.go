package plugin

import "wasm-apiserver.io/sdk/internal/host"

// Action is something that a user may or may not do, in RBAC's words.
type Action struct {
	Verb, Group string
	// Resource is a plural name, or "plural/subresource".
	Resource string
	// An empty Namespace or Name stands for all. For RBAC, a Namespace lies in itself.
	Namespace, Name string
}

// Can reports whether the request's user may do this. An error is not a refusal: there is no answer.
func (r *Request) Can(action Action) (bool, error) {
	answers, err := r.CanEach([]Action{action})
	return err == nil && answers[0], err
}

// CanEach is [Request.Can] for many actions at once, which is far quicker behind a cluster.
func (r *Request) CanEach(actions []Action) ([]bool, error) {
	told := make([]host.Action, len(actions))
	for index, action := range actions {
		told[index] = host.Action(action)
	}
	return host.CheckAccess(told)
}
