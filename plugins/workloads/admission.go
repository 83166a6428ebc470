package main

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/network/defaultingressclass"
	"k8s.io/kubernetes/plugin/pkg/admission/nodetaint"
	"k8s.io/kubernetes/plugin/pkg/admission/priority"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"
	"k8s.io/kubernetes/plugin/pkg/admission/security/podsecurity"
	"k8s.io/kubernetes/plugin/pkg/admission/serviceaccount"
	"k8s.io/kubernetes/plugin/pkg/admission/storage/persistentvolume/resize"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// step is one of the admission plugins that kube-apiserver has on by default.
type step struct {
	name     string
	register func(*admission.Plugins)
	plugin   admission.Interface
}

// In kube-apiserver's order.
var steps = []step{
	{name: limitranger.PluginName, register: limitranger.Register},
	{name: serviceaccount.PluginName, register: serviceaccount.Register},
	{name: nodetaint.PluginName, register: nodetaint.Register},
	{name: podsecurity.PluginName, register: podsecurity.Register},
	{name: priority.PluginName, register: priority.Register},
	{name: defaulttolerationseconds.PluginName, register: defaulttolerationseconds.Register},
	{name: "DefaultStorageClass", plugin: onCreate(setDefaultStorageClass)},
	{name: "StorageObjectInUseProtection", plugin: onCreate(protectWhileInUse)},
	{name: resize.PluginName, register: resize.Register},
	{name: runtimeclass.PluginName, register: runtimeclass.Register},
	{name: defaultingressclass.PluginName, register: defaultingressclass.Register},
}

// The writes that some step changes.
var mutationRules = []contract.Rule{
	mutationRule("", "CREATE", "pods", "nodes", "persistentvolumes", "persistentvolumeclaims"),
	mutationRule("", "UPDATE", "pods", "pods/resize"),
	mutationRule("networking.k8s.io", "CREATE", "ingresses"),
	mutationRule("storage.k8s.io", "CREATE", "volumeattributesclasses"),
}

var mutatingWebhooks = contract.Resource{Group: "admissionregistration.k8s.io", Version: "v1", Plural: "mutatingwebhookconfigurations"}

var objectInterfaces = admission.NewObjectInterfacesFromScheme(scheme)

func mutationRule(group, operation string, resources ...string) contract.Rule {
	return contract.Rule{Phase: "mutate", Operations: []string{operation}, APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources}
}

func stepNames() (names []string) {
	for _, own := range steps {
		names = append(names, own.name)
	}
	return names
}

func registerAdmission() {
	plugins := admission.NewPlugins()
	services := initializer.New(clientset{}, nil, informerFactory{}, nil, feature.DefaultFeatureGate, nil, nil)
	for index, own := range steps {
		if own.plugin == nil {
			own.register(plugins)
			steps[index].plugin = must(plugins.InitPlugin(own.name, nil, services))
		}
	}
}

func (s step) isEnabled() bool {
	return !slices.ContainsFunc(settings.DisabledAdmissionSteps, func(flag string) bool {
		flag = strings.ReplaceAll(flag, "-", "")
		return strings.EqualFold(flag, s.name) || strings.EqualFold(flag, manifest().Name)
	})
}

func (r *request) eachStep(object, old runtime.Object, run func(admission.Interface, admission.Attributes) error) error {
	named := r.kind.in(r.Version)
	attributes := admission.NewAttributesRecord(object, old, named, r.Namespace, r.Name, named.GroupVersion().WithResource(r.Plural),
		r.Subresource, admission.Operation(r.Operation), nil, r.DryRun, r.user)
	for _, own := range steps {
		if own.plugin.Handles(attributes.GetOperation()) && own.isEnabled() {
			if err := run(own.plugin, attributes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *request) mutate(object, old runtime.Object) error {
	return r.eachStep(object, old, func(plugin admission.Interface, attributes admission.Attributes) error {
		if mutator, mutates := plugin.(admission.MutationInterface); mutates {
			return mutator.Admit(r.ctx, attributes, objectInterfaces)
		}
		return nil
	})
}

func (r *request) admit(object, old runtime.Object) error {
	return r.eachStep(object, old, func(plugin admission.Interface, attributes admission.Attributes) error {
		if validator, validates := plugin.(admission.ValidationInterface); validates {
			return validator.Validate(r.ctx, attributes, objectInterfaces)
		}
		return nil
	})
}

func mutate(facts *contract.Request, text, oldText []byte) ([]byte, error) {
	// With no webhook to show the result to, prepare does this too, and the object is decoded once less.
	if hooks, err := reads.List(mutatingWebhooks, host.Query{Limit: 1}); len(hooks) == 0 {
		return nil, err
	}
	r := begin(facts)
	object, old, err := decodeBoth(text, oldText)
	if err == nil {
		err = r.mutate(object, old)
	}
	if err != nil {
		return nil, refusal(err)
	}
	return r.encode(object)
}
