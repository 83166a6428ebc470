package kubebuilder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

const configSchema = `{"type": "object", "properties": {"env": {"type": "object", "additionalProperties": {"type": "string"},
	"description": "Environment variables for the reconcilers and webhooks. Set-up does not see them."}}}`

// current is what this instance is doing. It serves one request, or one call to a controller.
var current struct {
	// False while the plugin is being built.
	isAwake     bool
	isWarmingUp bool
	// Nil unless a controller is being called.
	controller *controller
	call       *contract.Call
	// Nil outside a reconcile.
	outcome *contract.Outcome
	// A read whose answer was not known.
	failedRead error
}

// operator is what has been set up with the manager, as a plugin.
type operator struct {
	*recordingManager
	manifest    contract.Manifest
	controllers []*controller
	others      runnables
	// By the number of their policy.
	admissionPaths []string
	// The kinds that have a conversion webhook.
	converted map[schema.GroupKind]bool
	warnings  []string
}

func (o *operator) warn(format string, arguments ...any) {
	o.warnings = append(o.warnings, fmt.Sprintf(format, arguments...))
}

func (o *operator) start(markers *contract.Markers) error {
	o.manifest = contract.Manifest{Name: o.name, Version: Version, ConfigSchema: json.RawMessage(configSchema)}
	if err := errors.Join(o.addResources(markers), o.addControllers()); err != nil {
		return errors.Join(err, o.others.try())
	}
	o.addWebhooks(markers)
	for _, own := range o.cache.indexes {
		o.manifest.Indexes = append(o.manifest.Indexes, contract.Index{Name: own.name, Resource: o.mapper.resource(own.kind)})
	}
	o.manifest.Grants = markers.GrantsBeyond(o.manifest.Resources)
	o.manifest.Roles = markers.Roles
	o.warmUp()
	return nil
}

// addResources serves the project's kinds that are in the scheme.
func (o *operator) addResources(markers *contract.Markers) error {
	o.converted = map[schema.GroupKind]bool{}
	for _, definition := range markers.Resources {
		kind := schema.GroupKind{Group: definition.Group, Kind: definition.Names.Kind}
		known := slices.IndexFunc(definition.Versions, func(own contract.Version) bool { return o.GetScheme().Recognizes(kind.WithVersion(own.Name)) })
		if known < 0 {
			continue
		}
		o.manifest.Resources = append(o.manifest.Resources, definition)
		object, err := o.GetScheme().New(kind.WithVersion(definition.Versions[known].Name))
		if err != nil {
			return err
		}
		isConvertible, _ := conversion.IsConvertible(o.GetScheme(), object)
		o.converted[kind] = o.webhooks.handlers[conversionPath] != nil && (isConvertible || o.hasConverter(kind))
		if isConvertible && !o.converted[kind] {
			o.warn("%s has ConvertTo and ConvertFrom, and they are never called: set up its webhook with the manager", kind.Kind)
		}
	}
	return nil
}

func (o *operator) addControllers() (problems error) {
	for _, runnable := range o.runnables {
		if !isController(runnable) {
			o.others = append(o.others, runnable)
			continue
		}
		own, err := newController(runnable, o.cache)
		if problems = errors.Join(problems, err); err != nil {
			continue
		}
		if period := o.options.Cache.SyncPeriod; period != nil {
			own.ResyncSeconds = int(period.Seconds())
		}
		o.controllers = append(o.controllers, own)
	}
	if len(o.others) > 0 && len(o.controllers) > 0 {
		o.controllers = append(o.controllers, o.others.asController(o.controllers[0].For))
	} else if len(o.others) > 0 && problems == nil {
		problems = fmt.Errorf("the runnable %s would run when the controllers start, and there are none", nameOf(o.others[0]))
	}
	for _, own := range o.controllers {
		o.manifest.Controllers = append(o.manifest.Controllers, own.Controller)
	}
	return problems
}

// addWebhooks takes the rules from the markers, as the webhook configurations do.
func (o *operator) addWebhooks(markers *contract.Markers) {
	for _, marked := range markers.Webhooks {
		if o.webhooks.handlers[marked.Path] == nil {
			o.warn("the webhook %s is left out: nothing has been set up for its path, %s", marked.Name, marked.Path)
			continue
		}
		if marked.IgnoresFailure {
			o.warn("the webhook %s has failurePolicy=ignore. For a plugin, the operator chooses that, in spec.admission.failurePolicy", marked.Name)
		}
		marked.Rule.Policy = len(o.admissionPaths)
		o.manifest.Admission = append(o.manifest.Admission, marked.Rule)
		o.admissionPaths = append(o.admissionPaths, marked.Path)
	}
	for _, path := range slices.Sorted(maps.Keys(o.webhooks.handlers)) {
		if path != conversionPath && !slices.Contains(o.admissionPaths, path) {
			o.warn("the webhook at %s is never called: no +kubebuilder:webhook marker has that path", path)
		}
	}
}

func wake() (err error) {
	current.isAwake = true
	var config struct{ Env map[string]string }
	// The server refuses a config that does not fit the schema, and says why.
	_ = json.Unmarshal(host.Config(), &config)
	for name, value := range config.Env {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

func (o *operator) enter(call *contract.Call) *controller {
	index := slices.IndexFunc(o.controllers, func(own *controller) bool { return own.Name == call.Controller })
	current.controller, current.call = o.controllers[index], call
	return current.controller
}

func (o *operator) admit(facts *contract.Request, object, old []byte) ([]byte, error) {
	path := o.admissionPaths[facts.Policy]
	return admit(o.webhooks.handlers[path], path, facts, object, old)
}

func (o *operator) convert(object []byte, apiVersion string) ([]byte, error) {
	group, _, kind, err := contract.TypeOf(object)
	if err != nil {
		return nil, err
	}
	if o.converted[schema.GroupKind{Group: group, Kind: kind}] {
		return o.webhooks.convert(object, apiVersion)
	}
	return relabel(object, apiVersion)
}

func (o *operator) hooks() *contract.Hooks {
	return &contract.Hooks{
		Start: o.start, Wake: wake, Convert: o.convert, Fields: o.cache.fields, Mutate: o.admit,
		Check: func() ([]string, error) {
			current.isAwake = false
			return o.warnings, o.others.try()
		},
		Describe: func() (*contract.Manifest, error) { return &o.manifest, nil },
		Admit: func(facts *contract.Request, object, old []byte) error {
			_, err := o.admit(facts, object, old)
			return err
		},
		Requests: func(call *contract.Call, changes []contract.Change) ([]contract.ReconcileRequest, error) {
			requests, err := o.enter(call).requests(call, changes, o.cache.scopes)
			// Mapping functions are written for a cache that cannot fail, and would just ask for nothing.
			return requests, cmp.Or(err, current.failedRead)
		},
		Reconcile: func(call *contract.Call, _ []byte, _ bool) (*contract.Outcome, error) {
			current.outcome = &contract.Outcome{}
			o.enter(call).reconcile(call, current.outcome)
			return current.outcome, nil
		},
	}
}
