package plugin

import "time"

// Object is what every object has. Embed it with `json:",inline"`. apimachinery's TypeMeta and ObjectMeta work as well,
// and make a larger plugin.
type Object struct {
	// The group and version that this object is written in.
	APIVersion string `json:"apiVersion,omitempty"`
	// The kind of this object.
	Kind string `json:"kind,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`
}

// Metadata is all of an object's metadata but managedFields, which hooks never get.
type Metadata struct {
	Name                       string            `json:"name,omitempty"`
	GenerateName               string            `json:"generateName,omitempty"`
	Namespace                  string            `json:"namespace,omitempty"`
	UID                        string            `json:"uid,omitempty"`
	ResourceVersion            string            `json:"resourceVersion,omitempty"`
	Generation                 int64             `json:"generation,omitempty"`
	CreationTimestamp          time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp          time.Time         `json:"deletionTimestamp,omitzero"`
	DeletionGracePeriodSeconds *int64            `json:"deletionGracePeriodSeconds,omitempty"`
	Labels                     map[string]string `json:"labels,omitempty"`
	Annotations                map[string]string `json:"annotations,omitempty"`
	OwnerReferences            []OwnerReference  `json:"ownerReferences,omitempty"`
	Finalizers                 []string          `json:"finalizers,omitempty"`
}

// OwnerReference names an object that another depends on.
type OwnerReference struct {
	APIVersion         string `json:"apiVersion"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	UID                string `json:"uid"`
	Controller         bool   `json:"controller,omitempty"`
	BlockOwnerDeletion bool   `json:"blockOwnerDeletion,omitempty"`
}

// Conditions say what state an object is in.
// +listType=map
// +listMapKey=type
type Conditions []Condition

// Condition is one aspect of an object's state.
type Condition struct {
	// What it is about, such as Ready.
	Type string `json:"type"`
	// Whether it holds.
	// +kubebuilder:validation:Enum=True;False;Unknown
	Status string `json:"status"`
	// The generation that it was set for.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// When its status last changed.
	LastTransitionTime time.Time `json:"lastTransitionTime"`
	// Why, in one CamelCase word.
	Reason string `json:"reason"`
	// Why, for people.
	Message string `json:"message"`
}

// Get is the condition of this type, or nil.
func (c Conditions) Get(conditionType string) *Condition {
	for index := range c {
		if c[index].Type == conditionType {
			return &c[index]
		}
	}
	return nil
}

// IsTrue reports whether the condition of this type is there, and holds.
func (c Conditions) IsTrue(conditionType string) bool {
	found := c.Get(conditionType)
	return found != nil && found.Status == "True"
}

// Set adds or replaces a condition. While its status stays the same, so does its time.
func (c *Conditions) Set(condition Condition) {
	old := c.Get(condition.Type)
	if old == nil {
		*c = append(*c, condition)
		return
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	*old = condition
}
