package bundle_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

func TestLostMemberIsReportedEvenByACancelledRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.apply("Secret s\nstringData: {k: old}", "Deployment web")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c.PrependReactor("*", "secrets", func(a clienttesting.Action) (bool, runtime.Object, error) {
			switch verb := a.GetVerb(); {
			case verb == "delete":
				cancel()
			case verb != "patch" && verb != "create":
			case ctx.Err() != nil:
				return true, nil, apierrors.NewServiceUnavailable("down")
			case verb == "create":
				return true, a.(clienttesting.CreateAction).GetObject(), nil // A dry run.
			default:
				return true, nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "s", field.ErrorList{field.Invalid(field.NewPath("type"), "x", "field is immutable")})
			}
			return false, nil, nil
		})
		report, err := c.bundle("shop").Apply(ctx, c.objects("Secret s\ntype: other", "Deployment web"), bundle.ApplyOptions{Recreate: true})
		var lost *apply.LostError
		require.ErrorAs(t, err, &lost)
		assert.ErrorAs(t, report.Entries[0].Err, &lost)
		assert.Equal(t, "s", lost.Previous().GetName())
	})
}

func TestMemberThatAKilledRecreationHasJustDeletedIsWaitedFor(t *testing.T) {
	for finalizer, want := range map[string]error{metav1.FinalizerOrphanDependents: nil, "example.com/other": apply.ErrTerminating} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t)
			c.apply(version("1"))
			old := c.get("ConfigMap default/app")
			old.SetDeletionTimestamp(new(metav1.Now()))
			old.SetFinalizers([]string{finalizer})
			require.NoError(t, c.Tracker().Update(resourceOf("ConfigMap"), old, "default"))
			defer time.AfterFunc(5*time.Second, func() { c.remove("ConfigMap default/app") }).Stop()
			_, err := c.try(bundle.ApplyOptions{}, version("2"))
			assert.ErrorIs(t, err, want, finalizer)
		})
	}
}
