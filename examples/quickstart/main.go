// Command quickstart runs a controller author's loop once: apply a Deployment,
// wait for its rollout, watch the pods of one node, and delete what is ours.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "run on the cluster in this `file`, in a namespace that is then removed (default: a fake clientset)")
	image := flag.String("image", "registry.k8s.io/pause:3.10", "the container `image` to roll out")
	timeout := flag.Duration("timeout", 2*time.Minute, "give up after this long")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*kubeconfig, *image, *timeout); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(kubeconfig, image string, timeout time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	if kubeconfig == "" {
		fmt.Println("No -kubeconfig: a fake clientset plays the cluster's part.")
		return loop(ctx, fakeCluster(), image)
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return loop(ctx, client, image)
}
