// Package applytest lets client-go's dynamic fake do server-side apply, so that
// code built on apply.Dynamic or package bundle can be tested without a server.
// Typed fakes need nothing: fake.NewClientset applies by itself.
package applytest

import (
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

// Enable makes client handle server-side apply, track field ownership through
// creates, updates and patches, and honour dry runs. Call it before you prepend
// reactors of your own.
//
// Built-in kinds merge by their real schema. In a custom resource, as under a
// definition with no list markers, maps merge and lists are replaced whole.
// There is still no defaulting, validation or precondition.
func Enable(client *dynamicfake.FakeDynamicClient) {
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		client.PrependReactor(verb, "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return clienttesting.ObjectReaction(&tracker{ObjectTracker: client.Tracker()})(action)
		})
	}
}
