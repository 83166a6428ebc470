package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "example.com/sites/v1"
	"example.com/sites/v1beta1"
	"wasm-apiserver.io/sdk/plugin"
)

// +plugin:config
type Config struct {
	Group string `json:"group,omitempty"`
}

type ConfigMap struct {
	Data map[string]string `json:"data"`
}

func accept(site, _ *v1.Site, request *plugin.Request) error {
	site.Status = cmp.Or(site.Status, &v1.Status{})
	site.Status.Conditions.Set(plugin.Condition{Type: "Accepted", Status: "True", Reason: "Checked", LastTransitionTime: request.Time})
	return nil
}

func unique(site, _ *v1.Site, request *plugin.Request) error {
	var errors plugin.FieldErrors
	isTaken, err := request.IsTaken("spec.host", site.Spec.Host)
	if isTaken {
		errors.Duplicate("spec.host", site.Spec.Host)
	}
	return cmp.Or(err, errors.Err())
}

func hours(site *v1.Site) any {
	if ttl, err := time.ParseDuration(site.Spec.TTL); err == nil {
		return ttl.Hours()
	}
	return nil
}

func quota(site, _ *v1.Site, request *plugin.Request) error {
	siblings, err := plugin.Siblings[v1.Site](request)
	mebibytes := 0
	for _, own := range append(siblings, site) {
		mebibytes += int(own.Spec.Size.Bytes/(1<<20)) * int(own.Spec.Replicas)
	}
	if err != nil || mebibytes <= 10<<10 {
		return err
	}
	total := fmt.Sprint(mebibytes, "Mi")
	if mebibytes%1024 == 0 {
		total = fmt.Sprint(mebibytes/1024, "Gi")
	}
	return plugin.Forbidden("%s is over the quota", total)
}

func stamp(own, _ *ConfigMap, _ *plugin.Request) error {
	own.Data = map[string]string{"judged": "yes", "a": own.Data["a"]}
	return nil
}

func main() {
	plugin.RunWithConfig(Config{Group: "sites.example.com"}, func(config Config) plugin.Plugin {
		sites := plugin.Kind[v1.Site]{
			Group:    config.Group,
			Default:  func(site *v1.Site) { site.Spec.Host = strings.ToLower(site.Spec.Host) },
			Prepare:  accept,
			Validate: unique,
			Columns:  []plugin.Column[v1.Site]{{Name: "Hours", Type: "number", Cell: hours}},
			Spokes:   []plugin.SpokeOf[v1.Site]{plugin.Spoke[v1beta1.Site, v1.Site]{ToHub: (*v1beta1.Site).ToHub, FromHub: v1beta1.FromHub}},
		}
		return plugin.Plugin{Name: "sites", Version: "0.1.0", Kinds: []plugin.AnyKind{sites}, Policies: []plugin.AnyPolicy{
			plugin.Policy[v1.Site]{Rules: []plugin.Rule{{Group: config.Group, Resource: "sites", Version: "v1"}}, Validate: quota},
			plugin.Policy[ConfigMap]{Rules: []plugin.Rule{{Resource: "configmaps"}}, Mutate: stamp},
		}}
	})
}
