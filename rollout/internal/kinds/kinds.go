// Package kinds names the built-in kinds that have rules of their own, and says
// what each supports.
package kinds

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names of the kinds.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	ReplicaSet  = "ReplicaSet"
	Job         = "Job"
	Pod         = "Pod"
	Claim       = "PersistentVolumeClaim"
	CRD         = "CustomResourceDefinition"
	APIService  = "APIService"
)

// Workload returns the kind's name if it is a built-in one that runs pods,
// or Pod itself, and otherwise "".
func Workload(gk schema.GroupKind) string {
	var ok bool
	switch gk.Kind {
	case Deployment, DaemonSet, ReplicaSet:
		ok = gk.Group == "apps" || gk.Group == "extensions"
	case StatefulSet:
		ok = gk.Group == "apps"
	case Job:
		ok = gk.Group == "batch"
	case Pod:
		ok = gk.Group == ""
	}
	if !ok {
		return ""
	}
	return gk.Kind
}

// IsClaim reports whether the kind is PersistentVolumeClaim.
func IsClaim(gk schema.GroupKind) bool { return gk == schema.GroupKind{Kind: Claim} }

// IsExplainable reports whether there are causes to find for the kind.
func IsExplainable(gk schema.GroupKind) bool { return Workload(gk) != "" || IsClaim(gk) }

// HasRevisions reports whether the workload kind keeps a history.
func HasRevisions(kind string) bool {
	return kind == Deployment || kind == StatefulSet || kind == DaemonSet
}

// ReplacesPods reports whether the workload kind can leave old pods behind.
func ReplacesPods(kind string) bool { return HasRevisions(kind) || kind == ReplicaSet }
