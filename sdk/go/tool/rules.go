package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"slices"
	"strings"

	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
	"sigs.k8s.io/controller-tools/pkg/rbac"
	"sigs.k8s.io/controller-tools/pkg/webhook"

	"wasm-apiserver.io/sdk/internal/contract"
)

const roleMarker = "plugin:role"

// roleRule is +plugin:role:name=edit,groups=G,resources=R,verbs=create;delete.
type roleRule struct {
	Name                     string
	Groups, Resources, Verbs []string
}

// readRules adds one package's RBAC and webhook markers. controller-gen passes over those in a declaration's doc
// comment. They count here, since a project that has one there would lose a webhook without a word.
func readRules(found *contract.Markers, registry *markers.Registry, root *loader.Package) {
	root.NeedSyntax()
	for _, file := range root.Syntax {
		for _, group := range file.Comments {
			if slices.ContainsFunc(file.Decls, func(own ast.Decl) bool { return own.Pos() < group.Pos() && group.Pos() < own.End() }) {
				continue
			}
			for _, comment := range group.List {
				if err := readRule(found, registry, comment.Text); err != nil {
					root.AddError(loader.ErrFromNode(err, comment))
				}
			}
		}
	}
}

func readRule(found *contract.Markers, registry *markers.Registry, comment string) error {
	text := strings.TrimSpace(strings.TrimPrefix(comment, "//"))
	if !strings.HasPrefix(text, "+kubebuilder:rbac:") && !strings.HasPrefix(text, "+kubebuilder:webhook:") && !strings.HasPrefix(text, "+"+roleMarker+":") {
		return nil
	}
	value, err := registry.Lookup(text, markers.DescribesPackage).Parse(text)
	switch value := value.(type) {
	case rbac.Rule:
		found.Grants = append(found.Grants, grantsOf(value)...)
	case roleRule:
		for _, grant := range grantsOf(rbac.Rule{Groups: value.Groups, Resources: value.Resources, Verbs: value.Verbs}) {
			found.Roles = append(found.Roles, contract.RoleRule{Role: value.Name, Grant: grant})
		}
	case webhook.Config:
		found.Webhooks = append(found.Webhooks, webhookOf(value))
	}
	return err
}

func groupName(marked string) string {
	if marked == "core" {
		return ""
	}
	return marked
}

func isRead(verb string) bool { return verb == "get" || verb == "list" || verb == "watch" }

func grantsOf(rule rbac.Rule) (grants []contract.Grant) {
	if len(rule.URLs) > 0 {
		warn("the RBAC marker for %s is left out: a plugin can call only resources and discovery", strings.Join(rule.URLs, ", "))
	}
	reads := slices.DeleteFunc(slices.Clone(rule.Verbs), func(verb string) bool { return !isRead(verb) })
	writes := slices.DeleteFunc(slices.Clone(rule.Verbs), isRead)
	if len(reads) > 0 && len(rule.ResourceNames) > 0 {
		warn("it asks to read all %s, and not only %s: a grant that reads cannot have names",
			strings.Join(rule.Resources, " and "), strings.Join(rule.ResourceNames, ", "))
	}
	for _, group := range rule.Groups {
		for _, resource := range rule.Resources {
			grant := contract.Grant{Group: groupName(group), Resource: resource, Namespaces: strings.Fields(rule.Namespace)}
			if grant.Verbs = reads; len(reads) > 0 {
				grants = append(grants, grant)
			}
			if grant.Verbs, grant.ResourceNames = writes, rule.ResourceNames; len(writes) > 0 {
				grants = append(grants, grant)
			}
		}
	}
	return grants
}

// merged has one grant for those that differ only in their verbs.
func merged(grants []contract.Grant) (all []contract.Grant) {
	scope := func(own contract.Grant) string {
		return fmt.Sprint(own.Group, " ", own.Resource, " ", own.Namespaces, own.ResourceNames)
	}
	slices.SortStableFunc(grants, func(a, b contract.Grant) int { return cmp.Compare(scope(a), scope(b)) })
	for _, grant := range grants {
		if last := len(all) - 1; last >= 0 && scope(all[last]) == scope(grant) {
			all, grant.Verbs = all[:last], slices.Concat(all[last].Verbs, grant.Verbs)
		}
		grant.Verbs = slices.Compact(slices.Sorted(slices.Values(grant.Verbs)))
		all = append(all, grant)
	}
	return all
}

func webhookOf(config webhook.Config) contract.Webhook {
	rule := contract.Rule{Phase: "validate", APIVersions: config.Versions, Resources: config.Resources}
	if config.Mutating {
		rule.Phase = "mutate"
	}
	for _, group := range config.Groups {
		rule.APIGroups = append(rule.APIGroups, groupName(group))
	}
	for _, verb := range config.Verbs {
		rule.Operations = append(rule.Operations, strings.ToUpper(verb))
	}
	if config.Patch != "" {
		warn("the patch in the marker of the webhook %s is left out: set selectors in the Plugin's spec.admission", config.Name)
	}
	return contract.Webhook{Name: config.Name, Path: config.Path, IgnoresFailure: strings.EqualFold(config.FailurePolicy, "ignore"), Rule: rule}
}
