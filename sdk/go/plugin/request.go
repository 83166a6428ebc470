package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// Operation is what happens to an object.
type Operation string

// The operations. Connect is a request to a custom subresource, before it has changed anything.
const (
	Create  Operation = "CREATE"
	Update  Operation = "UPDATE"
	Delete  Operation = "DELETE"
	Connect Operation = "CONNECT"
)

// Request is the request that a hook is serving. In a test, set only the fields that matter.
type Request struct {
	User, UserUID string
	Groups        []string
	// Extra is what else the authenticator knows of the user.
	Extra map[string][]string
	// Verb is the one that was authorized, such as "patch".
	Verb      string
	Operation Operation
	// Resource is in the version that the hook's objects are in.
	Resource Resource
	Kind     string
	// Subresource is empty for the object itself.
	Subresource     string
	Namespace, Name string
	// DryRun says that nothing will be stored.
	DryRun bool
	// Time is when the request arrived.
	Time time.Time
	// Warnings are those that hooks have sent.
	Warnings []string
}

// withRequest runs a hook, and hands its warnings to the host even if it panics.
func withRequest(facts *contract.Request, run func(*Request) error) error {
	request := &Request{
		User: facts.User, UserUID: facts.UserUID, Groups: facts.Groups, Extra: facts.Extra,
		Verb: facts.Verb, Operation: Operation(facts.Operation), Kind: facts.Kind, Subresource: facts.Subresource,
		Resource:  Resource{facts.Group, facts.Version, facts.Plural},
		Namespace: facts.Namespace, Name: facts.Name, DryRun: facts.DryRun, Time: facts.Time,
	}
	defer func() { facts.Warnings = request.Warnings }()
	return run(request)
}

// Warn sends the client a warning, whether or not the request succeeds.
func (r *Request) Warn(format string, arguments ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, arguments...))
}

// InGroup reports whether the user is in a group.
func (r *Request) InGroup(group string) bool { return slices.Contains(r.Groups, group) }

// Guard makes a rule over several objects hold. Of two writes that name the same guard, one is stored, and then the
// other's hooks run again. [Siblings], [Others] and [Request.IsTaken] name their own.
func (r *Request) Guard(name string) { host.Guard(name) }

// IsTaken reports whether another object of the request's resource, in any namespace, has this value in a selectable
// field. Two writes cannot both be told that the value is free.
func (r *Request) IsTaken(field, value string) (bool, error) {
	others, err := Others[struct{}](r, Query{Fields: map[string]string{strings.TrimPrefix(field, "."): value}})
	if errors.Is(err, host.Invalid) {
		err = fmt.Errorf("%w: make it selectable, with +kubebuilder:selectablefield or the kind's Fields", err)
	}
	return len(others) > 0, err
}

// Siblings are the other objects of the request's resource in its namespace, under a guard. A quota adds these up.
func Siblings[T any](r *Request) ([]*T, error) { return Others[T](r, Query{Namespace: r.Namespace}) }

// Others are the other objects of the request's resource that match, under a guard that every write with this query
// shares.
func Others[T any](r *Request, query Query) ([]*T, error) {
	name, _ := json.Marshal([]any{r.Resource.Group, r.Resource.Plural, query})
	r.Guard(string(name))
	texts, err := host.List(contract.Resource(r.Resource), query.forHost(0))
	if err != nil {
		return nil, err
	}
	// The request's own object need not fit the type, or it could never be repaired.
	return decodeAll[T](slices.DeleteFunc(texts, func(text []byte) bool {
		own := identityOf(text)
		return own.Name == r.Name && own.Namespace == r.Namespace
	}))
}
