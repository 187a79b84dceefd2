package informer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/oarlock-go/oarlock/informer"
)

func optionalSecrets(t *testing.T, c *cluster) (*informer.Informer[*corev1.Secret], *recorder) {
	inf, err := informer.NewInformer(c.client, &corev1.Secret{}, informer.WatchOptions{Optional: true})
	require.NoError(t, err)
	var events recorder
	_, err = inf.AddEventHandler(&events)
	require.NoError(t, err)
	return inf, &events
}

func TestAnUnservedOptionalResourceIsSyncedEmptyAndQuiet(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.fail("secrets", errNotServed)
		inf, _ := optionalSecrets(t, c)
		logged, began := run(t, inf), time.Now()
		require.NoError(t, informer.WaitForSync(t.Context(), inf))
		assert.Zero(t, time.Since(began))
		_, err := inf.Get("a", "x")
		assert.True(t, apierrors.IsNotFound(err))

		for range 3600 {
			pass(time.Second)
			require.NoError(t, inf.Err())
			require.False(t, inf.Served())
		}
		requests := c.takeRequests()
		require.Greater(t, len(requests), 120)
		for n := range requests[3:] {
			assert.Greater(t, requests[n+3].Sub(requests[n]), time.Minute, "four requests in a minute")
			assert.Less(t, requests[n+1].Sub(requests[n]), 30*time.Second)
		}
		assert.NotContains(t, logged(), "ERROR")
	})
}

func TestOptionalFollowsRemovalAndReturnAnyNumberOfTimes(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.fail("secrets", errNotServed)
		c.put(secret("a", "x", ""))
		inf, events := optionalSecrets(t, c)
		logged := run(t, inf)
		require.NoError(t, informer.WaitForSync(t.Context(), inf))

		for round := range 30 {
			changed, arrived := inf.ServedChanged(), time.Now()
			c.fail("secrets", nil)
			<-changed
			require.Less(t, time.Since(arrived), 30*time.Second, "round %d", round)
			require.True(t, inf.Served())
			require.Equal(t, []string{"add a/x"}, events.take())
			c.put(secret("a", "x", "new"))
			pass(2 * time.Second)
			require.Equal(t, []string{"update a/x"}, events.take())
			require.NoError(t, inf.Err())

			// A version that is no longer served just closes its watches, with no event for its objects.
			changed = inf.ServedChanged()
			c.fail("secrets", errNotServed)
			c.cut("", false)
			<-changed
			require.False(t, inf.Served())
			for len(inf.List()) > 0 {
				pass(100 * time.Millisecond)
			}
			require.Equal(t, []string{"tombstone a/x"}, events.take())
			require.NoError(t, inf.Err())
		}
		assert.NotContains(t, logged(), "ERROR")
	})
}

func TestForbiddenIsAnErrorForAnOptionalResource(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.fail("secrets", errForbidden)
		inf, _ := optionalSecrets(t, c)
		start(t, inf)
		assert.True(t, apierrors.IsForbidden(informer.WaitForSync(t.Context(), inf)))
		assert.False(t, inf.HasSynced())

		c.fail("secrets", errNotServed)
		require.NoError(t, informer.WaitForSync(t.Context(), inf))
		c.fail("secrets", errForbidden)
		pass(30 * time.Second)
		assert.True(t, apierrors.IsForbidden(inf.Err()), "also when a poll meets it")

		c.fail("secrets", nil)
		pass(31 * time.Second)
		assert.NoError(t, inf.Err())
		assert.True(t, inf.Served())
	})
}

func TestAnOutageIsNoRemoval(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.put(secret("a", "x", ""))
		inf, _ := optionalSecrets(t, c)
		assert.False(t, inf.Served(), "nothing is known yet")
		synced(t, inf)
		c.fail("secrets", errDown)
		c.cut("", false)
		pass(time.Minute)
		assert.ErrorIs(t, inf.Err(), errDown)
		assert.True(t, inf.Served())
		assert.Equal(t, []string{"x"}, names(inf))
	})
}

func TestOptionalWorksInEachNamespaceOfASet(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.fail("secrets", errNotServed)
		c.put(secret("a", "x", ""), secret("b", "x", ""))
		m := multiNamespace[*corev1.Secret](t, c, informer.WatchOptions{Optional: true}, "a", "b")
		start(t, m)
		require.NoError(t, informer.WaitForSync(t.Context(), m))
		assert.Empty(t, m.List())
		c.fail("secrets", nil)
		pass(30 * time.Second)
		assert.Equal(t, []string{"a/x", "b/x"}, keys(m.List()))
	})
}

func TestServedWithoutOptional(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		inf, err := informer.NewInformer(c.client, &corev1.Secret{}, informer.WatchOptions{})
		require.NoError(t, err)
		assert.True(t, synced(t, inf).Served())
		assert.Nil(t, inf.ServedChanged())
		c.fail("secrets", errNotServed)
		c.cut("", false)
		pass(time.Minute)
		assert.False(t, inf.Served())
		assert.True(t, apierrors.IsNotFound(inf.Err()))
	})
}

func TestANotFoundFromAServerThatMayBeStartingIsNoRemoval(t *testing.T) {
	for _, outage := range []error{errDown, apierrors.NewServiceUnavailable("no backend")} {
		inClusters(t, func(t *testing.T, c *cluster) {
			c.put(secret("a", "x", ""))
			inf, events := optionalSecrets(t, c)
			synced(t, inf)
			events.take()
			restart := func() {
				pass(4 * time.Minute) // less than a watch lasts: client-go lists again if one is cut in its first second
				c.fail("secrets", outage)
				c.cut("", false)
				pass(3 * time.Second)
				c.fail("secrets", errNotServed)
			}

			restart()
			pass(15 * time.Second)
			assert.Error(t, inf.Err())
			assert.True(t, inf.Served())
			c.fail("secrets", nil)
			pass(5 * time.Second)
			assert.NoError(t, inf.Err())
			assert.Empty(t, events.take())

			restart()
			pass(time.Minute)
			assert.False(t, inf.Served(), "it was removed during the outage")
			assert.Equal(t, []string{"tombstone a/x"}, events.take())
		})
	}
}

func TestOneNotFoundIsNoRemoval(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.put(secret("a", "x", ""))
		inf, events := optionalSecrets(t, c)
		synced(t, inf)
		pass(time.Minute)
		changed := inf.ServedChanged()
		c.fail("secrets", errNotServed)
		c.cut("", false)
		events.take()
		c.fail("secrets", nil)
		pass(time.Minute)
		assert.NotContains(t, events.take(), "tombstone a/x")
		assert.Equal(t, changed, inf.ServedChanged())
	})
}
