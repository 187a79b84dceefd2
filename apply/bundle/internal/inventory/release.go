package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
)

const releaseAnnotation, releaseVersion = "oarlock-go.github.io/release", 1

// Release is the latest install or upgrade of a set that has hooks, or an install that has not completed. It is replaced, and never changed.
type Release struct {
	Event  order.Event `json:"event"`
	Digest string      `json:"digest,omitempty"`
	// Secrets is a digest of the set's Secrets, under keys that are stored only in Secrets.
	Secrets string `json:"secrets,omitempty"`
	Done    bool   `json:"done,omitempty"`
	// Hooks says how far each hook's Job or Pod has come, until the release is done.
	Hooks map[string]HookState `json:"hooks,omitempty"`
}

// HookState is empty for a hook whose live object, if it has one, is from an earlier release.
type HookState string

// The other states.
const (
	Started   HookState = "started"
	Succeeded HookState = "succeeded"
)

// With returns a copy of r in which one hook has that state.
func (r Release) With(hook string, state HookState) *Release {
	hooks := map[string]HookState{}
	maps.Copy(hooks, r.Hooks)
	hooks[hook], r.Hooks = state, hooks
	return &r
}

type storedRelease struct {
	Version int `json:"version"`
	Release
}

func decodeRelease(text string) (*Release, error) {
	var stored storedRelease
	switch err := json.Unmarshal([]byte(text), &stored); {
	case stored.Version > releaseVersion:
		return nil, fmt.Errorf("unknown version %d of the annotation %s: %w", stored.Version, releaseAnnotation, errLater)
	case err != nil || stored.Version != releaseVersion || stored.Event != order.Install && stored.Event != order.Upgrade:
		return nil, fmt.Errorf("the annotation %s is damaged: removing it may make the hooks of an upgrade run once more", releaseAnnotation)
	}
	return &stored.Release, nil
}

// SetRelease is Add that also replaces the release, which may be nil. It fails
// with ErrConcurrentRun if another run has changed the inventory, and leaves that run's release.
func (s *Store) SetRelease(ctx context.Context, more Record, release *Release) error {
	err := s.update(ctx, false, func(next *Record) {
		if next.Merge(more); !s.overlapped {
			next.Release = release
		}
	})
	return cmp.Or(err, s.overlapError())
}

// ExpectInstall makes the next run an install.
func (s *Store) ExpectInstall(ctx context.Context) error {
	return s.SetRelease(ctx, Record{}, &Release{Event: order.Install})
}

// SetHook records the state of one hook of the release.
func (s *Store) SetHook(ctx context.Context, hook string, state HookState) error {
	return s.SetRelease(ctx, Record{}, cmp.Or(s.Release, &Release{}).With(hook, state))
}
