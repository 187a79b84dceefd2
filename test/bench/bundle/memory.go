package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// peakHeap runs work, and returns in MiB how far the heap rose above its start, garbage included.
func peakHeap(work func() error) (float64, error) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	start := heap()
	done := make(chan error, 1)
	go func() { done <- work() }()
	for peak := start; ; {
		select {
		case err := <-done:
			return float64(max(peak, heap())-start) / (1 << 20), err
		case <-time.After(2 * time.Millisecond):
			peak = max(peak, heap())
		}
	}
}

// removeNamespace compares the check that precedes a Namespace's removal with one plain list of its Secrets.
func removeNamespace(ctx context.Context, cp *controlplane.Cluster) error {
	const secrets, kib, namespace = 300, 500, "crowded"
	opts := bundle.Options{Name: "crowded"}
	b, err := bundle.New(cp.Dynamic, cp.Mapper(), opts)
	if err != nil {
		return err
	}
	if _, err := b.Apply(ctx, []apply.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}}, bundle.ApplyOptions{}); err != nil {
		return err
	}
	for i := range secrets {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i)}, Data: map[string][]byte{"k": make([]byte, kib<<10)}}
		if _, err := cp.Client.CoreV1().Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for _, how := range []string{"dynamic client only", "with Options.Metadata"} {
		if b, err = bundle.New(cp.Dynamic, cp.Mapper(), opts); err != nil {
			return err
		}
		peak, err := peakHeap(func() error {
			done, err := b.Delete(ctx, bundle.DeleteOptions{AllowDataLoss: true, DryRun: true})
			if err == nil && done.Entries[0].Action != apply.Deleted {
				err = fmt.Errorf("not removed: %s", done.Entries[0])
			}
			return err
		})
		if err != nil {
			return err
		}
		report.Print(report.Row{
			Work:    fmt.Sprintf("Removing a Namespace with %d Secrets of %d KiB, %s: peak heap", secrets, kib, how),
			Against: "the size of those Secrets", Unit: "MiB", Ours: peak, Theirs: secrets * kib / 1024.0, MinRatio: 1,
		})
		opts.Metadata = metadata.NewForConfigOrDie(cp.Config)
	}
	return nil
}
