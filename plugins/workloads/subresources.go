package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/kubernetes/pkg/apis/policy"
	pod "k8s.io/kubernetes/pkg/registry/core/pod/storage"

	"wasm-apiserver.io/sdk/internal/contract"
)

// action is a subresource whose body, if it has one, is of another kind.
type action struct {
	contract.Subresource
	// It is nil for what would need a container.
	creater rest.NamedCreater
}

func podActions(storage pod.PodStorage) []action {
	create := []string{"create"}
	actions := []action{
		{contract.Subresource{Name: "binding", Verbs: create, Body: contract.GroupVersionKind{Version: "v1", Kind: "Binding"}}, storage.Binding},
		{contract.Subresource{Name: "eviction", Verbs: create, Body: contract.GroupVersionKind{Group: "policy", Version: "v1", Kind: "Eviction"}}, storage.Eviction},
		{Subresource: contract.Subresource{Name: "log", Verbs: []string{"get"}}},
	}
	for _, name := range []string{"attach", "exec", "portforward", "proxy"} {
		actions = append(actions, action{Subresource: contract.Subresource{Name: name, Verbs: []string{"create", "get"}}})
	}
	return actions
}

func subresource(facts *contract.Request, text, body []byte) (reply, _ []byte, err error) {
	r := begin(facts)
	own := r.kind.actions[slices.IndexFunc(r.kind.actions, func(own action) bool { return own.Name == r.Subresource })]
	if own.creater == nil {
		return nil, nil, refusal(apierrors.NewBadRequest(fmt.Sprintf("this server runs no containers, so /%s cannot be used on pod %q", own.Name, r.Name)))
	}
	if err := r.perform(own, text, body); err != nil {
		r.FollowUps = nil
		return nil, nil, refusal(err)
	}
	reply, err = json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess, Code: http.StatusCreated,
	})
	return reply, nil, err
}

func (r *request) perform(own action, text, body []byte) error {
	object, _, err := decode(text)
	if err != nil {
		return err
	}
	sent, err := decodeBody(body, schema.GroupVersionKind(own.Body))
	if err != nil {
		return err
	}
	eviction, isEviction := sent.(*policy.Eviction)
	options := &metav1.DeleteOptions{}
	if isEviction && eviction.DeleteOptions != nil {
		// The registry changes them as it goes.
		options = eviction.DeleteOptions.DeepCopy()
		eviction.DeleteOptions.DryRun = nil
	}
	scratch.hold(object)
	answer, err := own.creater.Create(r.ctx, r.Name, sent, nil, &metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if status := answer.(*metav1.Status); status.Status != metav1.StatusSuccess {
		return &apierrors.StatusError{ErrStatus: *status}
	}
	if len(options.DryRun) > 0 {
		r.FollowUps = nil
		return nil
	}
	// An eviction's later writes are its delete, which the host makes in its own way.
	changed, err := r.encode(scratch.written[0])
	r.FollowUps = append(r.FollowUps, contract.FollowUp{Resource: r.kind.source(), Name: r.Name, Update: changed})
	if isEviction {
		r.FollowUps = append(r.FollowUps, contract.FollowUp{Resource: r.kind.source(), Name: r.Name, Delete: options})
	}
	return err
}

func decodeBody(body []byte, named schema.GroupVersionKind) (runtime.Object, error) {
	cannot := func(why any) error {
		return apierrors.NewBadRequest(fmt.Sprintf("the body cannot be handled as a %s: %v", named.Kind, why))
	}
	if _, _, kind, _ := contract.TypeOf(body); kind != "" && kind != named.Kind {
		return nil, cannot("it is a " + kind)
	}
	sent, err := decodeAs(body, named)
	if err != nil {
		return nil, cannot(err)
	}
	return sent, nil
}

var budgets = contract.Resource{Group: "policy", Version: "v1", Plural: "poddisruptionbudgets"}

// budgetClient is what an eviction uses to find its PodDisruptionBudget, and to take one disruption from it.
type budgetClient struct {
	policyclient.PodDisruptionBudgetInterface
	namespace string
}

func (budgetClient) PodDisruptionBudgets(namespace string) policyclient.PodDisruptionBudgetInterface {
	return budgetClient{namespace: namespace}
}

func (c budgetClient) List(context.Context, metav1.ListOptions) (*policyv1.PodDisruptionBudgetList, error) {
	items, err := list[policyv1.PodDisruptionBudget](budgets, c.namespace, "")
	// The hook runs again if the Pod has changed meanwhile, and the budget has then been charged already.
	items = slices.DeleteFunc(items, func(budget policyv1.PodDisruptionBudget) bool {
		charged, isCharged := budget.Status.DisruptedPods[current.Name]
		return isCharged && !charged.Time.Before(current.Time)
	})
	return &policyv1.PodDisruptionBudgetList{Items: items}, err
}

// UpdateStatus fails only later, in the host, which then runs the hook again.
func (budgetClient) UpdateStatus(_ context.Context, budget *policyv1.PodDisruptionBudget, _ metav1.UpdateOptions) (*policyv1.PodDisruptionBudget, error) {
	text, err := json.Marshal(budget)
	current.FollowUps = append(current.FollowUps, contract.FollowUp{Resource: budgets, Name: budget.Name, Update: text})
	return budget, err
}
