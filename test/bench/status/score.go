package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// A score counts one judge's wrong answers.
type score struct{ falselyDone, doneWithoutStatus, healthyNotDone, falselyFailed float64 }

func (s *score) add(want string, hasStatus, done, failed bool) {
	switch unhealthy := want == "Progressing" || want == "Degraded"; {
	case unhealthy && done && hasStatus:
		s.falselyDone++
	case unhealthy && done:
		s.doneWithoutStatus++
	case want == "Healthy" && !done:
		s.healthyNotDone++
	case want == "Progressing" && failed:
		s.falselyFailed++
	}
}

// A labelled is a published custom resource, with the label that Argo CD's contributors gave it.
type labelled struct {
	Want   string
	Object unstructured.Unstructured
}

// vendor is the last two labels of the API group, so that one project's groups stay together.
func (c labelled) vendor() string {
	labels := strings.Split(c.Object.GroupVersionKind().Group, ".")
	return strings.Join(labels[max(0, len(labels)-2):], ".")
}

// A comparison is both judges' scores on the same objects.
type comparison struct {
	our, their score
	labels     map[string]int
}

// compare counts an object that a judge cannot read as not done.
func compare(cases []labelled) comparison {
	c := comparison{labels: map[string]int{}}
	for _, l := range cases {
		c.labels[l.Want]++
		s, _ := rollout.StatusOf(&l.Object)
		hasStatus := s.Reason != rollout.ReasonNoStatus // the same objects are set aside for both
		c.our.add(l.Want, hasStatus, s.Done(), s.Phase == rollout.Failed)
		result, err := kstatus.Compute(&l.Object)
		c.their.add(l.Want, hasStatus, err == nil && result.Status == kstatus.CurrentStatus, err == nil && result.Status == kstatus.FailedStatus)
	}
	return c
}

func (c comparison) unhealthy() int { return c.labels["Progressing"] + c.labels["Degraded"] }

// halves sorts the vendors by name, and deals them out in turn. Work on the conventions with
// the first half in view, and use the second only to measure.
func halves(cases []labelled) (dealt [2][]labelled) {
	var vendors []string
	for _, c := range cases {
		vendors = append(vendors, c.vendor())
	}
	vendors = slices.Compact(slices.Sorted(slices.Values(vendors)))
	for _, c := range cases {
		half := slices.Index(vendors, c.vendor()) % 2
		dealt[half] = append(dealt[half], c)
	}
	return dealt
}

// measureScore judges published custom resources, as a whole and by halves.
func measureScore() error {
	dir := os.Getenv("OARLOCK_HEALTH")
	if dir == "" {
		fmt.Fprintln(os.Stderr, "OARLOCK_HEALTH is not set: skipping the score on published custom resources")
		return nil
	}
	data, err := os.ReadFile(filepath.Join(dir, "cases.jsonl"))
	if err != nil {
		return err
	}
	var cases []labelled
	for line := range strings.Lines(string(data)) {
		var c labelled
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			return err
		}
		cases = append(cases, c)
	}
	row := func(of int, work string, ours, theirs float64, atMost *float64) report.Row {
		return report.Row{Work: fmt.Sprintf("Of %d %s", of, work), Against: "kstatus", Unit: "objects", Ours: ours, Theirs: theirs, AtMost: atMost}
	}
	rate := func(of int, work string, ours, theirs, atMost float64) report.Row {
		r := row(of, work, 100*ours/float64(of), 100*theirs/float64(of), &atMost)
		r.Unit = "%"
		return r
	}
	all := compare(cases)
	report.Print(
		row(all.unhealthy(), "unhealthy custom resources: have a status and are called done", all.our.falselyDone, all.their.falselyDone, new(70.0)),
		row(all.unhealthy(), "unhealthy custom resources: have no status and are called done", all.our.doneWithoutStatus, all.their.doneWithoutStatus, nil),
		row(all.labels["Healthy"], "healthy ones: called not done", all.our.healthyNotDone, all.their.healthyNotDone, new(7.0)),
		row(all.labels["Progressing"], "progressing ones: called failed", all.our.falselyFailed, all.their.falselyFailed, new(2.0)),
	)
	for i, half := range halves(cases) {
		c, name := compare(half), []string{"first", "second"}[i]
		report.Print(
			rate(c.labels["Healthy"], "healthy ones from the "+name+" half of the vendors: false waits", c.our.healthyNotDone, c.their.healthyNotDone, 5),
			rate(c.unhealthy(), "unhealthy ones from the "+name+" half: false successes", c.our.falselyDone, c.their.falselyDone, 12),
		)
	}
	return nil
}
