package plugin

import (
	"encoding/json"
	"errors"
)

// Spoke serves another version of a kind. T has the hub's name, in a package of its own. Mark the version that is stored
// with +kubebuilder:storageversion.
type Spoke[T, Hub any] struct {
	// Kind has this version's own hooks.
	Kind Kind[T]
	// ToHub and FromHub convert. They need not copy the metadata. If they do, they may change its labels and annotations.
	ToHub   func(object *T) (*Hub, error)
	FromHub func(hub *Hub) (*T, error)
	// SkipHubRules spares a write through this version the hub's schema and hooks.
	SkipHubRules bool
}

// SpokeOf is a [Spoke] of any type that has this hub.
type SpokeOf[Hub any] interface {
	spokeOf(*Hub) version
}

func (s Spoke[T, Hub]) spokeOf(*Hub) version {
	if s.ToHub == nil || s.FromHub == nil {
		panic("the spoke " + s.Kind.goType().String() + " needs both ToHub and FromHub")
	}
	return version{
		typedHooks:    s.Kind,
		skipsHubRules: s.SkipHubRules,
		toHub: func(text []byte) (any, error) {
			object, err := decode[T](text)
			if err != nil {
				return nil, err
			}
			return s.ToHub(object)
		},
		fromHub: func(hub any) (any, error) { return s.FromHub(hub.(*Hub)) },
	}
}

type rawFields = map[string]json.RawMessage

func convert(text []byte, from, to version, apiVersion string) ([]byte, error) {
	hub, err := from.toHub(text)
	if err != nil {
		return nil, err
	}
	object, err := to.fromHub(hub)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(object)
	var original, converted rawFields
	if err = errors.Join(err, json.Unmarshal(text, &original), json.Unmarshal(encoded, &converted)); err != nil {
		return nil, err
	}
	if converted == nil {
		return nil, errors.New("the conversion returned nil")
	}
	converted["apiVersion"], _ = json.Marshal(apiVersion)
	converted["kind"] = original["kind"]
	converted["metadata"] = relabel(original["metadata"], converted["metadata"])
	return json.Marshal(converted)
}

// relabel takes a conversion's labels and annotations, if the metadata came through it and was not made up on the way.
func relabel(originalText, convertedText json.RawMessage) json.RawMessage {
	var original, converted rawFields
	if json.Unmarshal(convertedText, &converted) != nil || json.Unmarshal(originalText, &original) != nil {
		return originalText
	}
	isKept := func(key string) bool { return converted[key] != nil && string(converted[key]) == string(original[key]) }
	if !isKept("name") && !isKept("generateName") && !isKept("uid") {
		return originalText
	}
	for _, key := range []string{"labels", "annotations"} {
		if original[key] = converted[key]; converted[key] == nil {
			delete(original, key)
		}
	}
	text, _ := json.Marshal(original)
	return text
}
