// Command cluster runs the test control plane until it is interrupted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cluster, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	fmt.Printf("export KUBECONFIG=%s\n", cluster.Kubeconfig)
	fmt.Fprintf(os.Stderr, "The control plane runs at %s, with nodes %v. Ctrl-C stops it.\n", cluster.Config.Host, controlplane.Nodes())
	<-ctx.Done()
	return nil
}
