package enqueue_test

import (
	"testing"

	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	ctrllog.SetLogger(klog.Logger{})
	controlplane.Main(m, &cluster, controlplane.Options{APIServerOnly: true})
}
