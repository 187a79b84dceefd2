package enqueue_test

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// backendGroupsOfNodes is the declaration under test, the one in docs/references.md.
func backendGroupsOfNodes() enqueue.Reference[*VirtualNode, *BackendGroup] {
	return enqueue.Reference[*VirtualNode, *BackendGroup]{
		Targets: func(node *VirtualNode) (targets []enqueue.Target) {
			for _, group := range node.Spec.BackendGroups {
				targets = append(targets, enqueue.Target{Namespace: group.Namespace, Name: group.Name, Scope: node.Spec.Mesh})
			}
			return targets
		},
		Scope:   func(group *BackendGroup) string { return group.Spec.Mesh },
		Changed: func(old, updated *BackendGroup) bool { return !slices.Equal(old.Spec.Services, updated.Spec.Services) },
	}
}

func meshVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "mesh.example.com", Version: "v1"}
}

func meshScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(meshVersion(), &VirtualNode{}, &BackendGroup{})
	scheme.AddKnownTypeWithName(meshVersion().WithKind("VirtualNodeList"), &list[VirtualNode]{})
	scheme.AddKnownTypeWithName(meshVersion().WithKind("BackendGroupList"), &list[BackendGroup]{})
	metav1.AddToGroupVersion(scheme, meshVersion())
	return scheme
}

type VirtualNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Mesh          string     `json:"mesh,omitempty"`
		BackendGroups []groupRef `json:"backendGroups,omitempty"`
	} `json:"spec"`
}

type groupRef struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

type BackendGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Mesh        string   `json:"mesh,omitempty"`
		Description string   `json:"description,omitempty"`
		Services    []string `json:"services,omitempty"`
	} `json:"spec"`
}

type list[T any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

func (n *VirtualNode) DeepCopyObject() runtime.Object {
	c := *n
	c.ObjectMeta, c.Spec.BackendGroups = *n.DeepCopy(), slices.Clone(n.Spec.BackendGroups)
	return &c
}

func (g *BackendGroup) DeepCopyObject() runtime.Object {
	c := *g
	c.ObjectMeta, c.Spec.Services = *g.DeepCopy(), slices.Clone(g.Spec.Services)
	return &c
}

// DeepCopyObject shares the items' contents, which these tests never change.
func (l *list[T]) DeepCopyObject() runtime.Object {
	c := *l
	c.Items = slices.Clone(l.Items)
	return &c
}
