package plugin

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"wasm-apiserver.io/sdk/internal/contract"
)

// Policy judges writes to any resource. T is the part of the objects that the hooks need, such as [Object]. Only what a
// hook changes is written, so what T leaves out is never dropped. On a create, old is nil.
type Policy[T any] struct {
	// Rules are the writes to see.
	Rules []Rule
	// Mutate may change or refuse a create or an update.
	Mutate func(object, old *T, request *Request) error
	// Validate may refuse a create or an update, which nothing will change afterwards.
	Validate func(object, old *T, request *Request) error
	// ValidateDelete may refuse a delete.
	ValidateDelete func(object *T, request *Request) error
}

// Rule is some of the writes that a [Policy] sees.
type Rule struct {
	// Group is empty for the core group. "*" stands for every group or resource.
	Group string
	// Resource is a plural name, or "plural/subresource".
	Resource string
	// Version has the server convert objects to it, whichever the client wrote in.
	Version string
	// Operations are by default all that the policy has a hook for.
	Operations []Operation
	// WithoutScale does not count a write to /scale as an update of its object.
	WithoutScale bool
}

// AnyPolicy is a [Policy] of any type.
type AnyPolicy interface {
	objectType() reflect.Type
	rules(index int) ([]contract.Rule, error)
	mutate(request *Request, object, old []byte) ([]byte, error)
	admit(request *Request, object, old []byte) error
}

func (p Policy[T]) objectType() reflect.Type { return reflect.TypeFor[T]() }

func (p Policy[T]) rules(index int) (all []contract.Rule, err error) {
	hooks := []struct {
		isSet      bool
		phase      string
		operations []Operation
	}{
		{p.Mutate != nil, "mutate", []Operation{Create, Update, Connect}},
		{p.Validate != nil, "validate", []Operation{Create, Update, Connect}},
		{p.ValidateDelete != nil, "validate", []Operation{Delete}},
	}
	for _, rule := range p.Rules {
		wanted := rule.Operations
		if len(wanted) == 0 {
			wanted = []Operation{Create, Update, Delete}
		}
		unheard := slices.Clone(rule.Operations)
		for _, hook := range hooks {
			declared := contract.Rule{
				Phase: hook.phase, Policy: index, IncludesScale: !rule.WithoutScale,
				APIGroups: []string{rule.Group}, APIVersions: []string{cmp.Or(rule.Version, "*")}, Resources: []string{rule.Resource},
			}
			for _, operation := range wanted {
				if hook.isSet && slices.Contains(hook.operations, operation) {
					declared.Operations = append(declared.Operations, string(operation))
					unheard = slices.DeleteFunc(unheard, func(own Operation) bool { return own == operation })
				}
			}
			if declared.Operations != nil {
				all = append(all, declared)
			}
		}
		if len(unheard) > 0 {
			return nil, fmt.Errorf("a rule on %s names %s, and its policy has no hook for that", rule.Resource, unheard[0])
		}
	}
	if all == nil {
		return nil, fmt.Errorf("the policy for %s needs a rule and a hook", p.objectType())
	}
	return all, nil
}

func (p Policy[T]) mutate(request *Request, text, oldText []byte) ([]byte, error) {
	return edit(text, oldText, func(object, old *T) error { return p.Mutate(object, old, request) })
}

func (p Policy[T]) admit(request *Request, text, oldText []byte) error {
	return judge(text, oldText, func(object, old *T) error {
		switch {
		case object != nil:
			return p.Validate(object, old, request)
		case old != nil && p.ValidateDelete != nil:
			return p.ValidateDelete(old, request)
		}
		return nil
	})
}
