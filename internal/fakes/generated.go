package fakes

import (
	"path"
	"reflect"
)

// IsGenerated reports whether a client for one resource, such as what CoreV1().Pods returns, belongs to a
// generated fake clientset. Only the clientset itself has a method that says so, but client-gen puts every
// fake in a package of that name.
func IsGenerated(resourceClient any) bool {
	t := reflect.TypeOf(resourceClient)
	return t != nil && t.Kind() == reflect.Pointer && path.Base(t.Elem().PkgPath()) == "fake"
}

// Clientset stands for the clientset of a client for which [IsGenerated] is true.
type Clientset struct{}

// IsWatchListSemanticsUnSupported tells client-go's reflector that a fake cannot stream a list.
func (Clientset) IsWatchListSemanticsUnSupported() bool { return true }
