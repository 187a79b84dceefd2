// Command controllerruntime is the operator of ../operator under a
// controller-runtime manager, with leader election and a typed custom resource.
// It is a module of its own, so that oarlock does not depend on controller-runtime.
//
//	cd examples/controllerruntime
//	kubectl apply -f ../operator/crd.yaml
//	go run . -kubeconfig FILE -leader-election-namespace default &
//	kubectl apply -f ../operator/sample.yaml
//	kubectl get websites --watch
//
// It needs the permissions in ../operator/rbac.yaml and rbac.yaml.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/oarlock-go/oarlock/informer"
)

const (
	fieldManager = "website-operator"
	managedBy    = "app.kubernetes.io/managed-by"
)

func main() {
	// controller-runtime has put a -kubeconfig of its own in the default set.
	flags := flag.NewFlagSet("controllerruntime", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "kubeconfig `file` (default: the in-cluster config)")
	namespace := flags.String("namespace", "", "`name` of the one namespace to serve (default: all)")
	leaseNamespace := flags.String("leader-election-namespace", "", "`name` of the Lease's namespace (default: the pod's; required outside a cluster)")
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "controllerruntime turns each Website into a Deployment and a Service.\n\nUsage: controllerruntime [flags]")
		flags.PrintDefaults()
	}
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if flags.NArg() > 0 {
		flags.Usage()
		os.Exit(2)
	}

	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *kubeconfig, *namespace, *leaseNamespace); err != nil {
		fmt.Fprintln(os.Stderr, "controllerruntime:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kubeconfig, namespace, leaseNamespace string) error {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(groupVersion, &Website{}, &WebsiteList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}

	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{managedBy: fieldManager})}
	caching := cache.Options{
		// apply.Cached needs this manager's managedFields to see that nothing would change.
		DefaultTransform: informer.Compact(informer.CompactOptions{KeepManagers: []string{fieldManager}}),
		ByObject:         map[client.Object]cache.ByObject{&appsv1.Deployment{}: ours, &corev1.Service{}: ours},
	}
	if namespace != "" {
		caching.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         caching,
		Metrics:                       metricsserver.Options{BindAddress: "0"}, // no listener
		LeaderElection:                true,
		LeaderElectionID:              fieldManager,
		LeaderElectionNamespace:       leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := addController(ctx, manager); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		return clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("no -kubeconfig: %w", err)
	}
	return config, nil
}
