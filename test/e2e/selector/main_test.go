// Package selector_test compares selector and watchkeys with a real API server and its etcd.
package selector_test

import (
	"testing"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{APIServerOnly: true})
}
