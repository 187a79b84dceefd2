package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const usage = `Usage: install [-kubeconfig FILE] -name SET [-namespace NS] [-adopt] [-recreate] [-grow-claims] [-dry-run] [-diff] [-wait DURATION [-fail-fast] [-status-optional KIND.GROUP]...] [-delete] PATH...

Applies the YAML and JSON manifests in each PATH, a file or a folder with its
subfolders, and removes the objects of the set that are no longer among them.
A single PATH of - is standard input.

`

type options struct {
	kubeconfig, name, namespace          string
	adopt, dryRun, delete, allowDataLoss bool
	recreate, growClaims, failFast, diff bool
	wait                                 time.Duration
	statusOptional                       []schema.GroupKind
	paths                                []string
}

// parseFlags prints its own errors.
func parseFlags(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("install", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE`; without it $KUBECONFIG, else the in-cluster config (never ~/.kube/config)")
	flags.StringVar(&o.name, "name", "", "the name of the `SET` (required)")
	flags.Func("namespace", "the `NS` of the set's inventory and of objects that name none, the same on every run; without it the context's", func(name string) error {
		if o.namespace = name; name == "" {
			return errors.New("it is empty")
		}
		return nil
	})
	flags.BoolVar(&o.adopt, "adopt", false, "take over existing objects that are in no set")
	flags.BoolVar(&o.recreate, "recreate", false, "delete and create an object whose immutable field has changed, such as a Job with a new image")
	flags.BoolVar(&o.growClaims, "grow-claims", false, "let the size in a StatefulSet's claim templates grow, and its claims with it")
	flags.BoolVar(&o.dryRun, "dry-run", false, "change nothing, and print what would happen")
	flags.BoolVar(&o.diff, "diff", false, "a dry run that also prints each changed field's old and new value, but never a Secret's")
	flags.DurationVar(&o.wait, "wait", 0, "wait up to `DURATION`, such as 5m, for the objects to roll out, wave by wave, before pruning or, with -delete, to be gone")
	flags.BoolVar(&o.failFast, "fail-fast", false, "end -wait as soon as a pod cannot start without help, such as with an image that does not exist")
	flags.Func("status-optional", "with -wait, wait for no status on this `KIND.GROUP`, such as Widget.example.com, whose operator comes later; may be repeated", func(name string) error {
		kind := schema.ParseGroupKind(name)
		if o.statusOptional = append(o.statusOptional, kind); kind.Kind == "" || kind.Group == "" {
			return errors.New("it needs a kind and a group")
		}
		return nil
	})
	flags.BoolVar(&o.delete, "delete", false, "remove the whole set; it needs no PATH, and reads none")
	flags.BoolVar(&o.allowDataLoss, "allow-data-loss", false, "also remove Namespaces, CRDs, PersistentVolumes, their claims and volume snapshots")

	// Flags may follow paths: a -dry-run at the end must not be taken for one.
	for {
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		if args = flags.Args(); len(args) == 0 {
			break
		}
		o.paths, args = append(o.paths, args[0]), args[1:]
	}
	o.dryRun = o.dryRun || o.diff
	err := o.check()
	if err != nil {
		printLine(stderr, "install: %v (see -help)", err)
	}
	return o, err
}

func (o options) check() error {
	switch {
	case o.name == "":
		return errors.New("-name is required")
	case len(o.paths) == 0 && !o.delete:
		return errors.New("at least one PATH is required")
	case o.wait < 0:
		return errors.New("-wait is negative")
	case o.wait > 0 && o.dryRun:
		return errors.New("-wait does not go with -dry-run or -diff")
	case o.failFast && (o.wait == 0 || o.delete):
		return errors.New("-fail-fast needs -wait, and does not go with -delete")
	case len(o.statusOptional) > 0 && (o.wait == 0 || o.delete):
		return errors.New("-status-optional needs -wait, and does not go with -delete")
	case o.adopt && o.delete:
		return errors.New("-adopt does not go with -delete")
	case o.recreate && o.delete:
		return errors.New("-recreate does not go with -delete")
	case o.growClaims && o.delete:
		return errors.New("-grow-claims does not go with -delete")
	}
	return nil
}
