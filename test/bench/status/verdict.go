package main

import (
	"context"
	"fmt"
	"math"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubectl/pkg/polymorphichelpers"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// A judge says whether a Deployment is rolled out.
type judge func(runtime.Object) (bool, error)

func ours(obj runtime.Object) (bool, error) {
	s, err := rollout.StatusOf(obj)
	return s.Done(), err
}

func byKstatus(obj runtime.Object) (bool, error) {
	u, err := asUnstructured(obj)
	if err != nil {
		return false, err
	}
	result, err := kstatus.Compute(u)
	return err == nil && result.Status == kstatus.CurrentStatus, err
}

func byKubectl(obj runtime.Object) (bool, error) {
	u, err := asUnstructured(obj)
	if err != nil {
		return false, err
	}
	_, done, err := new(polymorphichelpers.DeploymentStatusViewer).Status(u, 0)
	return done, err
}

// asUnstructured is the step that both peers ask of a caller with a typed object.
func asUnstructured(obj runtime.Object) (*unstructured.Unstructured, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	return &unstructured.Unstructured{Object: content}, err
}

// measureVerdicts judges two objects from the server in turn: a Deployment in
// mid-rollout, and the same one complete.
func measureVerdicts(ctx context.Context, cluster *controlplane.Cluster) error {
	created, err := create(ctx, cluster.Client, 1)
	if err != nil {
		return err
	}
	var typed, untyped [2]runtime.Object
	for i, available := range []int{replicas - 1, replicas} {
		d, err := advance(ctx, cluster.Client, created[0], available)
		if err != nil {
			return err
		}
		d.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
		typed[i] = d
		if untyped[i], err = asUnstructured(d); err != nil {
			return err
		}
	}
	for _, form := range []struct {
		name   string
		objs   [2]runtime.Object
		target float64
	}{{"unstructured", untyped, 5}, {"typed", typed, 100}} {
		// Rounds alternate between the judges, and each keeps its best.
		judges, best := []judge{ours, byKstatus, byKubectl}, []float64{math.Inf(1), math.Inf(1), math.Inf(1)}
		for range 7 {
			for i, j := range judges {
				cost, err := microseconds(j, form.objs)
				if err != nil {
					return err
				}
				best[i] = min(best[i], cost)
			}
		}
		work := "Deployment status, " + form.name + ": CPU"
		report.Print(
			report.Row{Work: work, Against: "kstatus", Unit: "µs", Ours: best[0], Theirs: best[1], MinRatio: form.target},
			report.Row{Work: work, Against: "kubectl", Unit: "µs", Ours: best[0], Theirs: best[2]},
		)
	}
	return nil
}

// microseconds gives the CPU time of one call, and checks every answer.
func microseconds(j judge, objs [2]runtime.Object) (float64, error) {
	start, calls := report.CPU(), 0
	for batch := 100; report.CPU()-start < 150*time.Millisecond; batch *= 2 {
		for i := range batch {
			done, err := j(objs[i%2])
			if err != nil {
				return 0, err
			}
			if done != (i%2 == 1) {
				return 0, fmt.Errorf("object %d was judged done=%t", i%2, done)
			}
		}
		calls += batch
	}
	return float64(report.CPU()-start) / float64(time.Microsecond) / float64(calls), nil
}
