package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/bench/workload"
)

// reads is the CPU time of one call each, with its share of garbage collection.
type reads struct {
	Get, DeepCopy            time.Duration
	ListInNamespace, ListAll time.Duration // by label
}

var copied *corev1.Pod //nolint:unused // so that the copy is made on the heap

// timeGets reads up to 1,000 of the cached pods, and copies the same ones.
func (r running) timeGets(into *reads) (err error) {
	keys := r.GetStore().ListKeys()
	var sample []*corev1.Pod
	for _, key := range keys[:min(len(keys), 1000)] {
		pod, _, err := r.GetStore().GetByKey(key)
		if err != nil {
			return err
		}
		sample = append(sample, pod.(*corev1.Pod))
	}
	next := 0
	nextPod := func() *corev1.Pod {
		next++
		return sample[next%len(sample)]
	}
	times := cpuOfEach(func() {
		pod := nextPod()
		if _, getErr := r.get(pod.Namespace, pod.Name); getErr != nil {
			err = getErr
		}
	}, func() { copied = nextPod().DeepCopy() })
	into.Get, into.DeepCopy = times[0], times[1]
	return err
}

// timeLists finds the 100 replicas of one template, among the 1,000 pods of its namespace and among all.
func (r running) timeLists(into *reads) (err error) {
	pod := workload.Pod(7, 0)
	selector := labels.SelectorFromSet(labels.Set{"pod-template-hash": pod.Labels["pod-template-hash"]})
	listIn := func(namespace string) func() {
		return func() {
			if matches, listErr := r.list(namespace, selector); matches != 100 {
				err = errors.Join(fmt.Errorf("a list found %d pods, not 100", matches), listErr)
			}
		}
	}
	times := cpuOfEach(listIn(pod.Namespace), listIn(""))
	into.ListInNamespace, into.ListAll = times[0], times[1]
	return err
}

// cpuOfEach runs the functions in turns, so that a busy machine slows them alike, and returns the medians.
func cpuOfEach(functions ...func()) []time.Duration {
	const turns, turn = 5, 200 * time.Millisecond
	all := make([][]time.Duration, len(functions))
	for range turns {
		for i, f := range functions {
			calls, began := 0, report.CPU()
			for batch := 1; report.CPU()-began < turn; batch += 1 + batch/4 {
				for range batch {
					f()
				}
				calls += batch
			}
			all[i] = append(all[i], (report.CPU()-began)/time.Duration(calls))
		}
	}
	medians := make([]time.Duration, len(functions))
	for i, times := range all {
		medians[i] = slices.Sorted(slices.Values(times))[turns/2]
	}
	return medians
}
