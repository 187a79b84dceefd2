package apply_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/oarlock-go/oarlock/apply"
)

// cachedFixture has a cache that moves only when the test says so.
type cachedFixture struct {
	*testing.T
	client         *fake.Clientset
	direct, cached apply.Client[*corev1.ConfigMap]
	shown          *corev1.ConfigMap
}

func newCachedFixture(t *testing.T, client *fake.Clientset) *cachedFixture {
	f := &cachedFixture{T: t, client: client, direct: client.CoreV1().ConfigMaps("ns")}
	f.restart()
	return f
}

func (f *cachedFixture) restart() {
	f.cached = apply.Cached(f.direct, func(string) (*corev1.ConfigMap, error) {
		if f.shown == nil {
			return nil, errors.New("not in the cache")
		}
		return f.shown, nil
	}, &apply.Memo{})
}

func (f *cachedFixture) sync() {
	var err error
	f.shown, err = f.direct.Get(f.Context(), "app", metav1.GetOptions{})
	require.NoError(f, err)
}

// apply returns the requests that it took.
func (f *cachedFixture) apply(desired *corev1.ConfigMap, want apply.Action) []string {
	f.Helper()
	verbs(f.client)
	mustApply(f.T, f.cached, desired, ours, want)
	return verbs(f.client)
}

func TestCachedSendsNothingUntilTheCacheShowsDrift(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	a := configMap("v", "a")
	f.apply(a, apply.Created)
	assert.Equal(t, []string{"get"}, f.apply(a, apply.Unchanged), "the cache lacks it")
	f.sync()
	assert.Empty(t, f.apply(a, apply.Unchanged))
	edit(t, f.direct, `{"data":{"theirs":"x"}}`)
	f.sync()
	assert.Empty(t, f.apply(a, apply.Unchanged))
	f.restart()
	assert.Empty(t, f.apply(a, apply.Unchanged))

	edit(t, f.direct, `{"data":{"v":"drifted"}}`)
	f.sync()
	assert.Equal(t, []string{"get", "patch"}, f.apply(a, apply.Updated))
}

func TestCachedResultIsACopy(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	f.apply(configMap("v", "a"), apply.Created)
	f.sync()
	mustApply(t, f.cached, configMap("v", "a"), ours, apply.Unchanged).Object.Data["v"] = "changed"
	assert.Equal(t, "a", f.shown.Data["v"])
}

func TestStaleCacheNeverHidesOurOwnChanges(t *testing.T) {
	a, b := configMap("v", "a"), configMap("v", "b")
	for name, tc := range map[string]struct {
		change func(*cachedFixture)
		want   apply.Action
	}{
		"apply": {func(f *cachedFixture) { f.apply(b, apply.Updated) }, apply.Updated},
		"delete": {func(f *cachedFixture) {
			_, err := apply.DeleteIfHasLabels(f.Context(), f.cached, "app", mine, apply.DeleteOptions{})
			require.NoError(f, err)
		}, apply.Created},
		"the client's Delete": {func(f *cachedFixture) {
			require.NoError(f, f.cached.Delete(f.Context(), "app", metav1.DeleteOptions{}))
		}, apply.Created},
		"the client's Patch": {func(f *cachedFixture) { edit(f.T, f.cached, `{"data":{"v":"b"}}`) }, apply.Updated},
		"an apply whose answer was lost": {func(f *cachedFixture) {
			mustApply(f.T, f.direct, b, ours, apply.Updated)
			failing(f.client, "patch", errors.New("connection reset"))
			_, err := apply.CreateOrUpdate(f.Context(), f.cached, configMap("v", "c"), ours)
			require.Error(f, err)
		}, apply.Updated},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCachedFixture(t, fake.NewClientset())
			f.apply(a, apply.Created)
			f.sync()
			tc.change(f)
			f.apply(a, tc.want)
		})
	}
}

func TestCreateIfAbsentSeesOurOwnDelete(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset(configMap()))
	f.sync()
	create := func(want apply.Action) []string {
		verbs(f.client)
		result, err := apply.CreateIfAbsent(t.Context(), f.cached, configMap(), ours)
		require.NoError(t, err)
		require.Equal(t, want, result.Action)
		return verbs(f.client)
	}
	assert.Empty(t, create(apply.Skipped))
	_, err := apply.DeleteIfHasLabels(t.Context(), f.cached, "app", mine, apply.DeleteOptions{})
	require.NoError(t, err)
	create(apply.Created)
	create(apply.Skipped)
	assert.Empty(t, create(apply.Skipped))
}

func TestMemoWorksWithoutManagedFields(t *testing.T) {
	for name, client := range map[string]*fake.Clientset{"stripped": fake.NewClientset(), "never recorded": fake.NewSimpleClientset()} {
		t.Run(name, func(t *testing.T) {
			f := newCachedFixture(t, client)
			f.apply(configMap("v", "a"), apply.Created)
			f.sync()
			f.shown.ManagedFields = nil
			assert.Empty(t, f.apply(configMap("v", "a"), apply.Unchanged))
			f.shown = edit(t, f.direct, `{"data":{"v":"drifted"}}`)
			f.shown.ManagedFields = nil
			f.apply(configMap("v", "a"), apply.Updated)
		})
	}
}

func TestAVersionThatNeverMovesHidesNoDrift(t *testing.T) {
	seeded := configMap()
	seeded.UID, seeded.ResourceVersion = "u", "7"
	f := newCachedFixture(t, fake.NewClientset(seeded))
	f.apply(configMap("v", "a"), apply.Updated)
	f.sync()
	f.apply(configMap("v", "a"), apply.Unchanged)
	f.shown = edit(t, f.direct, `{"data":{"v":"drifted"}}`)
	f.apply(configMap("v", "a"), apply.Updated)
}

func TestEntriesExpireIntoARealApply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCachedFixture(t, fake.NewClientset())
		f.apply(configMap(), apply.Created)
		f.sync()
		for _, idle := range []time.Duration{5 * time.Minute, 24 * time.Hour} {
			time.Sleep(26 * time.Minute)
			assert.Empty(t, f.apply(configMap(), apply.Unchanged))
			time.Sleep(idle)
			assert.Equal(t, []string{"get", "patch"}, f.apply(configMap(), apply.Unchanged))
		}
	})
}

func TestARandomInitialValueCostsNoRequest(t *testing.T) {
	client := fake.NewClientset()
	var shown *corev1.Secret
	cached := apply.Cached(client.CoreV1().Secrets("ns"), func(string) (*corev1.Secret, error) { return shown, nil }, &apply.Memo{})
	opts := apply.Options{FieldManager: "ours", Initial: []string{"stringData.password"}}
	shown = mustApply(t, cached, secret("first"), opts, apply.Created).Object
	verbs(client)
	assert.Equal(t, "first", string(mustApply(t, cached, secret("second"), opts, apply.Unchanged).Object.Data["password"]))
	assert.Empty(t, verbs(client))
}

func TestMemoIsSafeForConcurrentUse(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	f.apply(configMap("v", "a"), apply.Created)
	f.sync()
	var writers sync.WaitGroup
	for i := range 20 {
		writers.Go(func() {
			_, err := apply.CreateOrUpdate(t.Context(), f.cached, configMap("v", string(rune('a'+i%3))), ours)
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	_, err := apply.CreateOrUpdate(t.Context(), f.cached, configMap("v", "a"), ours)
	require.NoError(t, err)
	f.sync()
	assert.Equal(t, "a", f.shown.Data["v"])
}

func TestAWriteCountsBeforeTheCacheHasTheObject(t *testing.T) {
	for want, write := range map[apply.Action]func(*cachedFixture){
		apply.Created: func(f *cachedFixture) {
			require.NoError(f, f.cached.Delete(f.Context(), "app", metav1.DeleteOptions{}))
		},
		apply.Updated: func(f *cachedFixture) { edit(f.T, f.cached, `{"data":{"v":"b"}}`) },
	} {
		f := newCachedFixture(t, fake.NewClientset())
		created := mustApply(t, f.cached, configMap("v", "a"), ours, apply.Created).Object
		write(f)
		f.shown = created
		f.apply(configMap("v", "a"), want)
	}
}

func TestStaleCacheNeverHidesAnotherManagersWriteThroughTheMemo(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		f := newCachedFixture(t, fake.NewClientset())
		f.apply(configMap("v", "a"), apply.Created)
		f.sync()
		if restarted {
			f.restart()
		}
		mustApply(t, f.cached, configMap("v", "b"), apply.Options{FieldManager: "second"}, apply.Updated)
		assert.Equal(t, []string{"get", "patch"}, f.apply(configMap("v", "a"), apply.Updated))
	}
}

func TestManagersThatShareAMemoAreQuietOnceTheCacheHasCaughtUp(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	second := apply.Options{FieldManager: "second"}
	f.apply(configMap("ours", "a"), apply.Created)
	mustApply(t, f.cached, configMap("theirs", "b"), second, apply.Updated)
	f.sync()
	for range 2 {
		assert.Empty(t, f.apply(configMap("ours", "a"), apply.Unchanged))
		mustApply(t, f.cached, configMap("theirs", "b"), second, apply.Unchanged)
		assert.Empty(t, verbs(f.client))
	}
}

// A compacting cache marks a partial list of managers with an entry that the server cannot decode.
func TestCachedToleratesAnEntryWithNoFields(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	f.apply(configMap("v", "a"), apply.Created)
	f.sync()
	f.shown.ManagedFields = append(f.shown.ManagedFields, metav1.ManagedFieldsEntry{Manager: "partial"})
	assert.Empty(t, f.apply(configMap("v", "a"), apply.Unchanged))
	f.restart()
	assert.Empty(t, f.apply(configMap("v", "a"), apply.Unchanged))
	f.apply(configMap("v", "b"), apply.Updated)
}

func TestResultHasTheServersDataThoughTheCacheStripsIt(t *testing.T) {
	for name, strip := range map[string]func(*corev1.Secret){
		"the data":   func(s *corev1.Secret) { s.Data = nil },
		"the values": func(s *corev1.Secret) { s.Data = map[string][]byte{"password": nil} },
	} {
		for _, opts := range []apply.Options{ours, {FieldManager: ours.FieldManager, Initial: []string{"data.password"}}} {
			secrets := fake.NewClientset().CoreV1().Secrets("ns")
			desired := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Data: map[string][]byte{"password": []byte("a")}}
			for range 2 { // the second time as after a restart
				cached := apply.Cached(secrets, func(name string) (*corev1.Secret, error) {
					secret, err := secrets.Get(t.Context(), name, metav1.GetOptions{})
					strip(secret)
					return secret, err
				}, &apply.Memo{})
				for range 3 {
					result, err := apply.CreateOrUpdate(t.Context(), cached, desired, opts)
					require.NoError(t, err)
					assert.Equal(t, desired.Data, result.Object.Data, name)
					result, err = apply.CreateIfAbsent(t.Context(), cached, desired, ours)
					require.NoError(t, err)
					assert.Equal(t, desired.Data, result.Object.Data, name)
				}
			}
		}
	}
}

func TestACachedClientBehindAWrapperSaysSoOnce(t *testing.T) {
	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
	ctx, logged := klog.NewContext(t.Context(), logger), logger.GetSink().(ktesting.Underlier).GetBuffer()
	f := newCachedFixture(t, fake.NewClientset())
	desired := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}}

	_, err := apply.CreateOrUpdate(ctx, f.cached, desired, apply.Options{FieldManager: "ours"})
	require.NoError(t, err)
	_, err = f.cached.Get(ctx, "app", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Empty(t, logged.Data())

	for range 2 {
		_, err := apply.CreateOrUpdate(ctx, struct {
			apply.Client[*corev1.ConfigMap]
		}{f.cached}, desired, apply.Options{FieldManager: "ours"})
		require.NoError(t, err)
	}
	require.Len(t, logged.Data(), 1)
	assert.Contains(t, logged.String(), "behind a wrapper")
}

func TestMaxAgeMeansTheSameWithTrustCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCachedFixture(t, fake.NewClientset())
		cached := apply.Cached(f.direct, func(string) (*corev1.ConfigMap, error) { return f.shown, nil }, &apply.Memo{TrustCache: true, MaxAge: time.Hour})
		requestsAfter := func(pause time.Duration) int {
			time.Sleep(pause)
			f.client.ClearActions()
			desired := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Data: map[string]string{"a": "b"}}
			_, err := apply.CreateOrUpdate(t.Context(), cached, desired, apply.Options{FieldManager: "ours"})
			require.NoError(t, err)
			return len(f.client.Actions())
		}
		requestsAfter(0)
		f.sync()
		assert.Zero(t, requestsAfter(40*time.Minute))
		assert.NotZero(t, requestsAfter(40*time.Minute))
	})
}

func TestAnEmptyObjectIsReadOnlyIfTheCacheMayHideItsData(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	empty := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: map[string]string{"a": "b"}}}
	f.apply(empty, apply.Created)
	f.sync()
	f.restart()
	assert.Empty(t, f.apply(empty, apply.Unchanged))

	edit(t, f.direct, `{"data":{"theirs":"x"}}`)
	f.sync()
	all := f.shown.ManagedFields
	own := all[slices.IndexFunc(all, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == ours.FieldManager })]
	for name, entries := range map[string][]metav1.ManagedFieldsEntry{
		"all managers":              all,
		"as informer.Compact keeps": {own, {Manager: "oarlock-omitted-managers"}},
		"no manager":                nil,
	} {
		f.shown.Data, f.shown.ManagedFields = nil, entries
		f.restart()
		assert.Equal(t, map[string]string{"theirs": "x"}, mustApply(t, f.cached, empty, ours, apply.Unchanged).Object.Data, name)
	}
}

func TestCachedLeavesTheCachesObjectAlone(t *testing.T) {
	services := fake.NewClientset().CoreV1().Services("ns")
	desired := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: corev1.ServiceSpec{ExternalName: "example.com"}}
	var shown *corev1.Service
	cached := apply.Cached(services, func(string) (*corev1.Service, error) { return shown, nil }, &apply.Memo{})
	shown = mustApply(t, cached, desired, ours, apply.Created).Object
	shown.ResourceVersion, shown.Status.Conditions = "7", []metav1.Condition{{Type: "Ready"}}
	before := shown.DeepCopy()
	assert.Equal(t, before, mustApply(t, cached, desired, ours, apply.Unchanged).Object)
	assert.Equal(t, before, shown)
}
