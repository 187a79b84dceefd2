package watchkeys_test

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/watchkeys"
)

func TestResolveFindsTheNarrowestKeyAndKeepsTheRest(t *testing.T) {
	for _, tc := range []struct {
		resource                           watchkeys.Resource
		namespace, label, field, key, rest string
	}{
		{pods(), "", "", "", "pods/", ""},
		{pods(), "shop", "", "", "pods/shop/", ""},
		{pods(), "shop", "", "metadata.name=a", "pods/shop/a", ""},
		{pods(), "shop", "", "name=a", "pods/shop/a", ""},
		{pods(), "shop", "", "ID==a,name=a,metadata.namespace=shop", "pods/shop/a", ""},
		{pods(), "", "", "metadata.namespace=shop,metadata.name=a", "pods/shop/a", ""},
		{nodes(), "", "", `metadata.name=a\,b`, "minions/a,b", ""},
		{pods(), "", "", "ID=a", "pods/", "metadata.name=a"},
		{pods(), "shop", "", "name!=a", "pods/shop/", "metadata.name!=a"},
		{pods(), "shop", "app=web", "metadata.name=a", "pods/shop/a", ""},
		{pods(), "shop", "", "metadata.name=a,spec.nodeName=n", "pods/shop/a", "spec.nodeName=n"},
		{pods(), "shop", "", "metadata.name=a,name=b", "pods/shop/a", "metadata.name=b"},
		{pods(), "shop", "", "metadata.name=a,metadata.name!=a", "pods/shop/a", "metadata.name!=a"},
		{pods(), "shop", "", "metadata.namespace=bank", "pods/shop/", "metadata.namespace=bank"},
		{pods(), "shop", "", "metadata.name=../bank/a", "pods/shop/", "metadata.name=../bank/a"},
		{pods(), "shop", "", "metadata.name=", "pods/shop/", "metadata.name="},
		{pods(), "", "", "metadata.namespace=..,metadata.name=a", "pods/", "metadata.name=a,metadata.namespace=.."},
		{nodes(), "", "", "metadata.namespace=shop", "minions/", "metadata.namespace=shop"},
	} {
		t.Run(tc.namespace+" "+tc.field, func(t *testing.T) {
			opts := metav1.ListOptions{LabelSelector: tc.label, FieldSelector: tc.field}
			plan, err := tc.resource.Resolve(tc.namespace, opts)
			require.NoError(t, err)
			assert.Equal(t, "/registry/"+tc.key, plan.Key)
			assert.Equal(t, strings.HasSuffix(tc.key, "/"), plan.Recursive)
			assert.Equal(t, tc.rest, plan.Rest.Fields.String())
			assert.Equal(t, tc.label, plan.Rest.Labels.String())

			tc.resource.Strict = true
			strict, err := tc.resource.Resolve(tc.namespace, opts)
			if tc.rest == "" && tc.label == "" {
				require.NoError(t, err)
				assert.Equal(t, plan, strict)
				return
			}
			assert.True(t, apierrors.IsBadRequest(err))
			assert.Regexp(t, "^"+tc.resource.GroupResource.Resource+": cannot select by .*; supported: .*metadata.name$", err.Error())
		})
	}
}

func streaming(send bool, version string) metav1.ListOptions {
	return metav1.ListOptions{
		SendInitialEvents: &send, ResourceVersion: version,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
	}
}

func streamingPods() watchkeys.Resource {
	r := pods()
	r.StreamingLists = true
	return r
}

func TestResolveFindsWhereToStart(t *testing.T) {
	for _, tc := range []struct {
		opts         metav1.ListOptions
		initial, end bool
		after        uint64
	}{
		{opts: metav1.ListOptions{}, initial: true},
		{opts: metav1.ListOptions{ResourceVersion: "0", AllowWatchBookmarks: true}, initial: true},
		{opts: metav1.ListOptions{ResourceVersion: "7"}, after: 7},
		{opts: streaming(true, ""), initial: true, end: true},
		{opts: streaming(true, "7"), initial: true, end: true, after: 7},
		{opts: streaming(false, "")},
	} {
		plan, err := streamingPods().Resolve("", tc.opts)
		require.NoError(t, err)
		assert.Equal(t, watchkeys.Plan{
			Key: "/registry/pods/", Recursive: true, Rest: plan.Rest,
			Initial: tc.initial, InitialEventsEnd: tc.end, After: tc.after, Bookmarks: tc.opts.AllowWatchBookmarks,
		}, plan)
	}
}

func TestResolveServesAPlainWatchAfterTheAPIServersDefaulting(t *testing.T) {
	for _, r := range []watchkeys.Resource{pods(), streamingPods()} {
		for _, version := range []string{"", "0", "7"} {
			internal := internalversion.ListOptions{Watch: true, ResourceVersion: version}
			internalversion.SetListOptionsDefaults(&internal, true)
			var defaulted metav1.ListOptions
			require.NoError(t, internalversion.Convert_internalversion_ListOptions_To_v1_ListOptions(&internal, &defaulted, nil))

			want, err := r.Resolve("shop", metav1.ListOptions{Watch: true, ResourceVersion: version})
			require.NoError(t, err)
			got, err := r.Resolve("shop", defaulted)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	}
}

func TestResolveRefusals(t *testing.T) {
	for _, tc := range []struct {
		resource  watchkeys.Resource
		namespace string
		opts      metav1.ListOptions
		reason    metav1.StatusReason
		message   string
	}{
		{pods(), "", metav1.ListOptions{ResourceVersion: "-1"}, "BadRequest", `pods: invalid resource version "-1"`},
		{pods(), "", metav1.ListOptions{ResourceVersion: "18446744073709551616"}, "BadRequest", "64-bit"},
		{pods(), "", metav1.ListOptions{LabelSelector: "a b"}, "BadRequest", "invalid label selector"},
		{pods(), "../secrets", metav1.ListOptions{}, "BadRequest", `invalid namespace "../secrets"`},
		{nodes(), "shop", metav1.ListOptions{}, "BadRequest", "not namespaced"},
		{pods(), "", streaming(true, ""), "Invalid", "sendInitialEvents"},
		{streamingPods(), "", metav1.ListOptions{SendInitialEvents: new(true)}, "Invalid", "NotOlderThan"},
		{pods(), "", metav1.ListOptions{ResourceVersionMatch: "Exact"}, "Invalid", "resourceVersionMatch"},
		{pods(), "", metav1.ListOptions{Continue: "x"}, "Invalid", "continue"},
		{pods(), "", metav1.ListOptions{ShardSelector: "x"}, "Invalid", "shardSelector"},
	} {
		_, err := tc.resource.Resolve(tc.namespace, tc.opts)
		assert.Equal(t, tc.reason, apierrors.ReasonForError(err), tc.message)
		assert.ErrorContains(t, err, tc.message)
	}
}

// FuzzResolve checks that a plan stays in its prefix, and picks what the request does.
func FuzzResolve(f *testing.F) {
	f.Add("a", "x=y", "name=b,metadata.namespace!=b", "7")
	f.Add("", "", "ID=a,metadata.name=b,metadata.namespace=a", "")
	f.Add("", "!x", "metadata.namespace=..,other=", "0")
	f.Fuzz(func(t *testing.T, namespace, label, field, version string) {
		r := pods()
		plan, err := r.Resolve(namespace, metav1.ListOptions{LabelSelector: label, FieldSelector: field, ResourceVersion: version})
		if err != nil {
			require.True(t, apierrors.IsBadRequest(err))
			return
		}
		require.True(t, strings.HasPrefix(path.Clean(plan.Key)+"/", path.Join(r.Prefix, namespace)+"/"))
		require.True(t, strings.HasPrefix(plan.Key, r.Prefix))

		byLabel, err := labels.Parse(label)
		require.NoError(t, err)
		require.Equal(t, byLabel.Matches(labels.Set{"x": "y"}), plan.Rest.Labels.Matches(labels.Set{"x": "y"}))
		byField, err := fields.ParseSelector(field)
		require.NoError(t, err)
		segments := []string{"a", "b", namespace}
		for _, term := range byField.Requirements()[:min(4, len(byField.Requirements()))] {
			segments = append(segments, term.Value)
		}
		for _, ns := range segments {
			for _, name := range segments {
				key, err := r.Key(ns, name)
				if err != nil {
					continue
				}
				want := (namespace == "" || namespace == ns) &&
					byField.Matches(fields.Set{"metadata.namespace": ns, "metadata.name": name, "name": name, "ID": name})
				got := covers(plan.Key, plan.Recursive, key) &&
					plan.Rest.Fields.Matches(fields.Set{"metadata.namespace": ns, "metadata.name": name})
				require.Equal(t, want, got, key)
			}
		}
	})
}

func covers(key string, recursive bool, stored string) bool {
	return stored == key || (recursive && strings.HasPrefix(stored, key))
}
