// Package upgrade_test checks that an upgrade ends where a first install would. What
// it expects comes from plain creates and updates, never from server-side apply.
package upgrade_test

import (
	"testing"

	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	// No controller runs, so the server must not wait for one before it deletes.
	controlplane.Main(m, &cluster, controlplane.Options{APIServerOnly: true, APIServerFlags: []string{"--enable-garbage-collector=false"}})
}
