package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// byLabel compares the index with a scan of selectors that are already parsed.
// One selector in negativeEvery, unless that is 0, only excludes.
func byLabel(ctx context.Context, variant string, negativeEvery int, target float64) error {
	small, err := measureLabels(ctx, base, negativeEvery)
	if err != nil {
		return err
	}
	large, err := measureLabels(ctx, grown, negativeEvery)
	if err != nil {
		return err
	}
	report.Print(
		report.Row{
			Work: "One changed target, 10,000 references by label" + variant, Against: "a scan of parsed selectors",
			Unit: "µs", Ours: small.ours, Theirs: small.scan, MinRatio: target,
		},
		report.Row{
			Work: "One changed target, 100,000 references by label" + variant, Against: "a scan of parsed selectors",
			Unit: "µs", Ours: large.ours, Theirs: large.scan, MinRatio: target,
		},
		growth("100,000 references by label"+variant+": CPU per referrer woken", "µs", small.ours/small.woken, large.ours/large.woken),
	)
	if negativeEvery == 0 {
		report.Print(
			growth("100,000 references by label: CPU per event, on 1,000 of the targets", "µs", small.hot, large.hot),
			growth("100,000 references by label: CPU to record one", "µs", small.cpu, large.cpu),
			growth("100,000 references by label: memory for one", "B", small.memory, large.memory),
		)
	}
	return nil
}

func measureLabels(ctx context.Context, n, negativeEvery int) (costs, error) {
	budgets, pods := budgetsAndPods(n, negativeEvery)
	selectors := make([]labels.Selector, n)
	for i, budget := range budgets {
		selectors[i] = selectorOf(budget)
	}
	scan := func(i int) (woken int) {
		set := labels.Set(pods[i%len(pods)].Labels)
		for _, selector := range selectors {
			if selector.Matches(set) {
				woken++
			}
		}
		return woken
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ours, err := index(ctx, budgets, pods, enqueue.Reference[*policyv1.PodDisruptionBudget, *corev1.Pod]{
		Targets: func(budget *policyv1.PodDisruptionBudget) []enqueue.Target {
			return []enqueue.Target{{Labels: selectorOf(budget)}}
		},
	})
	if err != nil {
		return costs{}, err
	}
	if err := agree(ours.event, scan); err != nil {
		return costs{}, err
	}
	c := costs{ours: measure(ours.event), hot: measure(hot(ours.event)), scan: measure(scan), cpu: ours.cpu, memory: ours.memory}
	for i := range pods {
		c.woken += float64(ours.event(i)) / float64(len(pods))
	}
	return c, nil
}

func selectorOf(budget *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		panic(err)
	}
	return selector
}

// budgetsAndPods fills one namespace with ten selectors and a pod for each
// application. Every selector has a rare term and two common ones. The negative
// ones each exclude one application, and so match nearly every pod.
func budgetsAndPods(n, negativeEvery int) (budgets []*policyv1.PodDisruptionBudget, pods []*corev1.Pod) {
	environments := []string{"production", "staging", "test"}
	for i := range n {
		app := fmt.Sprint("app-", i/10)
		selector := &metav1.LabelSelector{
			MatchLabels: labels.Set{"environment": environments[i%3], "name": app},
			MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: "tier", Operator: metav1.LabelSelectorOpIn, Values: []string{"web", "worker"}},
			},
		}
		if negativeEvery > 0 && i%negativeEvery == 0 {
			selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: "name", Operator: metav1.LabelSelectorOpNotIn, Values: []string{app}},
				{Key: "canary", Operator: metav1.LabelSelectorOpDoesNotExist},
			}}
		}
		budgets = append(budgets, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("budget-", i)},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector},
		})
	}
	for _, i := range shuffled(n / 10) {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("pod-", i), Labels: labels.Set{
			"name": fmt.Sprint("app-", i), "environment": environments[i%3], "tier": "web",
			"version": "v1", "pod-template-hash": fmt.Sprintf("%08x", i),
		}}})
	}
	return budgets, pods
}

// shuffled keeps events from arriving in the order in which the index was built.
func shuffled(n int) []int { return rand.New(rand.NewPCG(1, 1)).Perm(n) }
