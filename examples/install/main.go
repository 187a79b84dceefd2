// Command install applies a set of manifests, prunes what has left the set, and
// can wait for each wave to roll out. It shows apply/bundle and rollout working together.
//
//	install [-kubeconfig FILE] -name SET [-namespace NS] [-adopt] [-recreate] [-grow-claims] [-dry-run] [-diff] [-wait DURATION [-fail-fast] [-status-optional KIND.GROUP]...] [-delete] PATH...
//
// It exits with 1 on a failure, 2 on wrong usage and 130 when interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the program at once.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return 2
	}
	switch err := install(ctx, opts, stdout, stderr); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		printLine(stderr, "install: interrupted; run it again to finish")
		return 130
	default:
		printLine(stderr, "install: %v", err)
		return 1
	}
}
