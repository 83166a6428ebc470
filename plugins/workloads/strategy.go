package main

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	endpoints "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/utils/ptr"

	"wasm-apiserver.io/sdk/internal/contract"
)

// request is the host's request, as Kubernetes' code expects one.
type request struct {
	*contract.Request
	kind *kind
	user user.Info
	ctx  context.Context
	// The addresses and ports that it has been given.
	claimed map[string]bool
	// By plural and key.
	read map[[2]string]any
}

// The request that the instance is serving, for the clients that Kubernetes' code calls.
var current *request

func begin(facts *contract.Request) *request {
	loadSettings()
	r := &request{
		Request: facts, kind: findKind(facts.Group, facts.Kind), claimed: map[string]bool{}, read: map[[2]string]any{},
		user: &user.DefaultInfo{Name: facts.User, UID: facts.UserUID, Groups: facts.Groups, Extra: facts.Extra},
	}
	r.ctx = endpoints.WithRequestInfo(endpoints.WithNamespace(context.Background(), facts.Namespace), &endpoints.RequestInfo{
		IsResourceRequest: true, Verb: facts.Verb, APIGroup: facts.Group, APIVersion: facts.Version,
		Resource: facts.Plural, Subresource: facts.Subresource, Namespace: facts.Namespace, Name: facts.Name,
	})
	r.ctx = warning.WithWarningRecorder(endpoints.WithUser(r.ctx, r.user), r)
	current = r
	return r
}

// AddWarning makes it a warning.Recorder.
func (r *request) AddWarning(_, text string) { r.Warnings = append(r.Warnings, text) }

func (r *request) encode(object runtime.Object) ([]byte, error) {
	return encode(object, r.kind.in(r.Version).GroupVersion())
}

// On a create, old is nil.
func decodeBoth(text, oldText []byte) (object, old runtime.Object, err error) {
	if object, _, err = decode(text); err == nil && oldText != nil {
		old, _, err = decode(oldText)
	}
	return object, old, err
}

// prepare does all that Kubernetes does between mutating admission and storage, so the object is decoded only once.
func prepare(facts *contract.Request, text, oldText []byte) ([]byte, error) {
	r := begin(facts)
	object, old, err := decodeBoth(text, oldText)
	if err == nil {
		// As on kube-apiserver, the steps run again after webhooks: a sidecar needs its token mounted too.
		err = r.mutate(object, old)
	}
	if err == nil && old == nil {
		err = r.create(object)
	} else if err == nil {
		object, err = r.update(object, old)
	}
	if err == nil {
		err = r.admit(object, old)
	}
	if err != nil && !r.listsLoopbackReplica(err) {
		return nil, refusal(err)
	}
	versioned, err := scheme.UnsafeConvertToVersion(object, r.kind.in(r.Version).GroupVersion())
	if err != nil {
		return nil, err
	}
	// kube-apiserver's reply has been read back from storage, which fills in defaults for what the strategy has set.
	scheme.Default(versioned)
	return json.Marshal(versioned)
}

// The store's own Create would give the object another uid than the host has.
func (r *request) create(object runtime.Object) error {
	store := r.kind.store
	if store.BeginCreate != nil {
		if _, err := store.BeginCreate(r.ctx, object, &metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return rest.BeforeCreate(store.CreateStrategy, r.ctx, object)
}

var errValidated = errors.New("the object is ready to be stored")

func (r *request) update(object, old runtime.Object) (runtime.Object, error) {
	updater, isPart := r.kind.parts[r.Subresource]
	if !isPart {
		updater = r.kind.resource
	}
	scratch.hold(old)
	stop := func(_ context.Context, validated, _ runtime.Object) error { object = validated; return errValidated }
	_, _, err := updater.Update(r.ctx, r.Name, rest.DefaultUpdatedObjectInfo(object), nil, stop, false, &metav1.UpdateOptions{})
	if err == errValidated {
		err = nil
	}
	return object, err
}

type terms struct {
	GracePeriodSeconds *int64                      `json:"gracePeriodSeconds,omitempty"`
	PropagationPolicy  *metav1.DeletionPropagation `json:"propagationPolicy,omitempty"`
}

// deletionTerms has the registry delete the object, and reads the terms from how it marks it.
func deletionTerms(facts *contract.Request, text, optionsText []byte) (any, error) {
	r := begin(facts)
	var options metav1.DeleteOptions
	object, _, err := decode(text)
	if err := errors.Join(err, json.Unmarshal(optionsText, &options)); err != nil {
		return nil, err
	}
	scratch.hold(object)
	if _, _, err := r.kind.resource.Delete(r.ctx, r.Name, rest.ValidateAllObjectFunc, &options); err != nil {
		return nil, refusal(err)
	}
	var found terms
	marked := must(meta.Accessor(scratch.current))
	if _, isGraceful := r.kind.store.DeleteStrategy.(rest.RESTGracefulDeleteStrategy); isGraceful {
		found.GracePeriodSeconds = new(min(ptr.Deref(marked.GetDeletionGracePeriodSeconds(), 0), math.MaxUint32))
	}
	if slices.Contains(marked.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		found.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	}
	return found, nil
}
