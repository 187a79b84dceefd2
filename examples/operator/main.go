// Command operator is an operator in plain client-go. It turns each Website into
// a Deployment and a Service, restarts the pods when the Website's ConfigMap
// changes, and records the rollout in the Website's Ready condition.
//
//	kubectl apply -f examples/operator/crd.yaml
//	go run ./examples/operator -kubeconfig FILE &
//	kubectl apply -f examples/operator/sample.yaml
//	kubectl get websites --watch
//
// rbac.yaml holds the permissions that it needs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	fieldManager = "website-operator"
	managedBy    = "app.kubernetes.io/managed-by"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "kubeconfig `file` (default: the in-cluster config)")
	namespace := flag.String("namespace", "", "`name` of the one namespace to serve (default: all)")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "operator turns each Website into a Deployment and a Service.\n\nUsage: operator [flags]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *kubeconfig, *namespace); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kubeconfig, namespace string) error {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return err
	}
	c, err := newController(config, namespace)
	if err != nil {
		return err
	}
	return c.run(ctx)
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
