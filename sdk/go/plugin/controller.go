package plugin

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"wasm-apiserver.io/sdk/internal/contract"
)

// Controller brings the world into line with each object of one resource.
type Controller[T any] struct {
	For Objects[T]
	// Name is by default the resource's plural. To a running server, another name is another controller.
	Name string
	// Owns are the resources that its children may be of. It may read them too.
	Owns []Resource
	// Reconcile runs whenever an object changes, or one of its children, or anything that its last run read. With an
	// error, the outcome's status and events are still written, and the children are left as they are.
	Reconcile func(object *T, call *Call) (Outcome, error)
	// Finalize has the server hold each object that is deleted until it has succeeded. Children need none of this.
	Finalize func(object *T, call *Call) (Outcome, error)
	// Gone runs once an object has gone, unless no controller was running then.
	Gone func(call *Call) error
	// ResyncEvery reconciles every object this often, and not every 10 hours.
	ResyncEvery time.Duration
	// WithoutStatus does not ask to write the status of a resource that is not the plugin's own.
	WithoutStatus bool
}

// Call is the reconcile that a controller is running. In a test, set only the fields that matter.
type Call struct {
	Controller      string
	Namespace, Name string
	// Generation is 0 if the object has none.
	Generation int64
	// Time is when the reconcile began.
	Time time.Time
	// DryRun says that the plugin is only being tried, and that nothing it writes is stored.
	DryRun bool
}

// SetCondition sets a condition for this generation. Start from the object's own conditions: one whose status stays the
// same then keeps its time, and the reconcile writes nothing.
func (c *Call) SetCondition(conditions *Conditions, conditionType string, holds bool, reason, message string) {
	status := "False"
	if holds {
		status = "True"
	}
	conditions.Set(Condition{conditionType, status, c.Generation, c.Time, reason, message})
}

// Outcome is what a reconcile asks the server to do. The zero value asks for nothing.
type Outcome struct {
	// Children are all that the object should have, each anything that encodes as JSON. The server applies these, and
	// deletes the others that it made. Nil leaves them as they are, so start a list that may stay empty from []any{}.
	Children []any
	// Status is written after the children, if it differs. The kind needs +kubebuilder:subresource:status.
	Status any
	// Events are recorded on the object.
	Events []Event
	// RequeueAfter runs it again then, even if nothing has changed. From Finalize, it also keeps the object.
	RequeueAfter time.Duration
}

// Event is something that has happened to an object.
type Event struct {
	// Type is "Normal", which is the default, or "Warning".
	Type string
	// Reason is one CamelCase word.
	Reason  string
	Message string
}

// AnyController is a [Controller] of any type.
type AnyController interface {
	objectType() reflect.Type
	name() string
	declare() (contract.Controller, error)
	run(call *Call, object []byte, finalizes bool) (Outcome, error)
}

func (c Controller[T]) objectType() reflect.Type { return reflect.TypeFor[T]() }
func (c Controller[T]) name() string             { return cmp.Or(c.Name, c.For.Plural) }

func (c Controller[T]) declare() (contract.Controller, error) {
	declared := contract.Controller{
		Name: c.name(), For: contract.Resource(c.For), Finalizes: c.Finalize != nil, WritesStatus: !c.WithoutStatus,
		ResyncSeconds: int((c.ResyncEvery + time.Second - 1) / time.Second),
	}
	for _, owned := range c.Owns {
		declared.Owns = append(declared.Owns, contract.Resource(owned))
	}
	if c.Reconcile == nil {
		return declared, fmt.Errorf("the controller %q has no Reconcile", c.name())
	}
	return declared, nil
}

func (c Controller[T]) run(call *Call, text []byte, finalizes bool) (Outcome, error) {
	object, err := decodeOther[T](text)
	switch {
	case err != nil:
		return Outcome{}, err
	case object == nil && c.Gone == nil:
		return Outcome{}, nil
	case object == nil:
		return Outcome{}, c.Gone(call)
	case finalizes:
		return c.Finalize(object, call)
	}
	return c.Reconcile(object, call)
}

func reconcile(controller AnyController, facts *contract.Call, object []byte, finalizes bool) *contract.Outcome {
	call := &Call{facts.Controller, facts.Namespace, facts.Name, facts.Generation, facts.Time, facts.DryRun}
	outcome, err := controller.run(call, object, finalizes)
	reply := &contract.Outcome{Children: outcome.Children, Status: outcome.Status, RequeueAfterSeconds: max(outcome.RequeueAfter, 0).Seconds()}
	for _, event := range outcome.Events {
		reply.Events = append(reply.Events, contract.Event(event))
	}
	if err != nil {
		reply.Error = cmp.Or(err.Error(), "an error with no message")
	}
	return reply
}
