package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// A child is a process that holds one cache.
type child struct {
	name    cacheName
	goals   *json.Encoder
	samples *json.Decoder
	stop    func()
}

// startChild returns once the cache has synced and holds so many objects. The caller must call stop.
func startChild(ctx context.Context, name cacheName, kubeconfig string, objects int) (*child, sample, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, sample{}, err
	}
	cmd := exec.CommandContext(ctx, self, "-child", string(name), "-kubeconfig", kubeconfig)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, sample{}, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, sample{}, err
	}
	if err := cmd.Start(); err != nil {
		return nil, sample{}, err
	}
	c := &child{name: name, goals: json.NewEncoder(in), samples: json.NewDecoder(out), stop: func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}}
	s, err := c.next(objects)
	if err != nil {
		c.stop()
	}
	return c, s, err
}

func (c *child) sampleAt(g goal) (sample, error) {
	if err := c.goals.Encode(g); err != nil {
		return sample{}, fmt.Errorf("%s: %w", c.name, err)
	}
	return c.next(g.Objects)
}

func (c *child) next(objects int) (s sample, err error) {
	if err := c.samples.Decode(&s); err != nil {
		return s, fmt.Errorf("%s: %w", c.name, err)
	}
	if s.Objects != objects {
		return s, fmt.Errorf("%s holds %d objects, not %d", c.name, s.Objects, objects)
	}
	return s, nil
}

// syncEach syncs the caches one after another, in as many rounds as asked, and returns the medians.
func syncEach(ctx context.Context, kubeconfig string, objects, rounds int, names ...cacheName) (samples, error) {
	all := map[cacheName][]sample{}
	for range rounds {
		for _, name := range names {
			c, s, err := startChild(ctx, name, kubeconfig, objects)
			if err != nil {
				return nil, err
			}
			c.stop()
			all[name] = append(all[name], s)
		}
	}
	medians := samples{}
	for name, taken := range all {
		m := sample{Objects: objects}
		m.Heap = median(taken, func(s sample) float64 { return s.Heap })
		m.PeakRSS = median(taken, func(s sample) float64 { return s.PeakRSS })
		m.CPU = median(taken, func(s sample) time.Duration { return s.CPU })
		medians[name] = m
	}
	return medians, nil
}

func median[N cmp.Ordered](taken []sample, of func(sample) N) N {
	values := make([]N, len(taken))
	for i, s := range taken {
		values[i] = of(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
