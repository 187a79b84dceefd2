package bundle_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oarlock-go/oarlock/apply/bundle"
)

// after returns a Progress function that calls other once, when the entry with this name is reported.
func after(name string, other func()) func(bundle.Entry) {
	return func(e bundle.Entry) {
		if e.Name == name {
			other()
		}
	}
}

func TestRunThatWasOvertakenNoticesAndOrphansNothing(t *testing.T) {
	for name, other := range map[string]func(*cluster){
		"by an apply of other kinds":    func(c *cluster) { c.apply("ConfigMap other") },
		"by an apply of the same kinds": func(c *cluster) { c.apply("Role other", "Secret far/other", "ConfigMap other") },
		"by a delete":                   func(c *cluster) { c.delete(bundle.DeleteOptions{}) },
	} {
		for _, first := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				c := newCluster(t)
				if !first {
					c.apply("ConfigMap old")
				}
				_, err := c.try(bundle.ApplyOptions{Progress: after("early", func() { other(c) })}, "Role early", "Secret far/late")
				assert.ErrorIs(t, err, bundle.ErrConcurrentRun)
				c.delete(bundle.DeleteOptions{})
				for _, ref := range []string{"Role default/early", "Secret far/late", "ConfigMap default/other", "Secret far/other", inventoryRef} {
					assert.Nil(t, c.get(ref), ref)
				}
			})
		}
	}
}

func TestCancelledRunThatWasOvertakenOrphansNothing(t *testing.T) {
	c := newCluster(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := c.bundle("shop").Apply(ctx, c.objects("Role early", "Secret late"), bundle.ApplyOptions{Progress: func(e bundle.Entry) {
		after("early", func() { c.apply("ConfigMap other") })(e)
		after("late", cancel)(e)
	}})
	assert.ErrorIs(t, err, bundle.ErrConcurrentRun)
	assert.Contains(t, c.delete(bundle.DeleteOptions{}), "Secret default/late: deleted")
}

// The other run's last write comes after the listing, and leaves no trace in the inventory.
func TestPruneNoticesAMemberThatAppearsInADroppedPlace(t *testing.T) {
	for name, prune := range map[string]func(*cluster, func(bundle.Entry)) error{
		"Apply": func(c *cluster, progress func(bundle.Entry)) error {
			_, err := c.try(bundle.ApplyOptions{Progress: progress}, "ConfigMap a")
			return err
		},
		"Delete": func(c *cluster, progress func(bundle.Entry)) error {
			_, err := c.bundle("shop").Delete(t.Context(), bundle.DeleteOptions{Progress: progress})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.apply("Secret early", "Secret late")
			late := c.get("Secret default/late")
			c.remove("Secret default/late")
			err := prune(c, after("early", func() { require.NoError(t, c.Tracker().Add(late)) }))
			assert.ErrorIs(t, err, bundle.ErrConcurrentRun)
			assert.Contains(t, c.delete(bundle.DeleteOptions{}), "Secret default/late: deleted")
		})
	}
}

func TestOtherEditsOfTheInventoryAreNoOverlap(t *testing.T) {
	c := newCluster(t)
	c.apply("ConfigMap old")
	_, err := c.try(bundle.ApplyOptions{Progress: after("new", func() { c.annotate(inventoryRef, "backup", "done") })}, "Secret new")
	assert.NoError(t, err)
}

func TestHooksOfOneWaveFailIfAnotherRunHasDeletedTheSet(t *testing.T) {
	c := newCluster(t)
	preSync := argoHook("PreSync", "0")
	opts := bundle.ApplyOptions{Progress: after("early", func() { c.delete(bundle.DeleteOptions{}) })}
	_, err := c.try(opts, "Role early"+preSync, "Job first"+preSync, "Job second"+preSync, "ConfigMap app")
	assert.ErrorIs(t, err, bundle.ErrConcurrentRun)
	c.delete(bundle.DeleteOptions{})
	for _, ref := range []string{"Job default/first", "Job default/second", "ConfigMap default/app", inventoryRef} {
		assert.Nil(t, c.get(ref), ref)
	}
}
