package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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

// measureScore judges published custom resources that Argo CD's contributors have
// labelled. An object that a judge cannot read counts as not done.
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
	var our, their score
	labelled := map[string]int{}
	for line := range strings.Lines(string(data)) {
		var c struct {
			Want   string
			Object unstructured.Unstructured
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			return err
		}
		labelled[c.Want]++
		s, _ := rollout.StatusOf(&c.Object)
		hasStatus := s.Reason != rollout.ReasonNoStatus // the same objects are set aside for both
		our.add(c.Want, hasStatus, s.Done(), s.Phase == rollout.Failed)
		result, err := kstatus.Compute(&c.Object)
		their.add(c.Want, hasStatus, err == nil && result.Status == kstatus.CurrentStatus, err == nil && result.Status == kstatus.FailedStatus)
	}
	row := func(of int, work string, ours, theirs float64, atMost *float64) report.Row {
		return report.Row{Work: fmt.Sprintf("Of %d %s", of, work), Against: "kstatus", Unit: "objects", Ours: ours, Theirs: theirs, AtMost: atMost}
	}
	unhealthy := labelled["Progressing"] + labelled["Degraded"]
	report.Print(
		row(unhealthy, "unhealthy custom resources: have a status and are called done", our.falselyDone, their.falselyDone, new(70.0)),
		row(unhealthy, "unhealthy custom resources: have no status and are called done", our.doneWithoutStatus, their.doneWithoutStatus, nil),
		row(labelled["Healthy"], "healthy ones: called not done", our.healthyNotDone, their.healthyNotDone, new(7.0)),
		row(labelled["Progressing"], "progressing ones: called failed", our.falselyFailed, their.falselyFailed, new(2.0)),
	)
	return nil
}
