package fakes

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// LackResourceVersions reports whether listed objects came from storage that keeps no versions. A watch
// on it cannot replay a delete that came after the list.
func LackResourceVersions(items []runtime.Object) bool {
	return !slices.ContainsFunc(items, func(item runtime.Object) bool {
		m, ok := item.(metav1.Object)
		return ok && m.GetResourceVersion() != ""
	})
}
