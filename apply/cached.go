package apply

import (
	"cmp"
	"errors"
	"sync"
	"time"

	internalmemo "github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/object"
)

const defaultMaxAge = 30 * time.Minute

// Memo remembers what was applied through [Cached], as hashes and never as
// values. Keep one for the life of the program, for all kinds and namespaces of
// one cluster. Its zero value is ready to use. It is safe for concurrent use,
// and must not be copied.
type Memo struct {
	// MaxAge is how long an object goes without a real apply, which catches what
	// no local check can see, such as a mutating webhook installed since. It is also
	// how long an object that someone else deleted is remembered. Entries expire
	// up to a tenth earlier, to spread the requests. Zero means 30 minutes, or no
	// limit with TrustCache. Set it before the first use.
	MaxAge time.Duration

	// TrustCache says that the caches hold every object that you apply or delete.
	// Set it before the first use. It saves the requests that a quiet reconcile
	// otherwise still makes:
	//
	//   - A delete makes no request if the cache lacks the object or shows other labels,
	//     unless an object of that name was written through the Memo within the last hour.
	//   - An unchanged object is never applied again, unless you set MaxAge. It is
	//     forgotten after 48 hours without a call.
	TrustCache bool

	table   internalmemo.Table
	wrapped sync.Once // logs that a client of this Memo is behind a wrapper
}

// Cached returns a Client on which an unchanged object costs no request. get
// reads from a cache of c's kind and namespace, such as
// lister.Deployments(namespace).Get. The Client is cheap to make on every call;
// it is memo that must be kept.
//
// A call makes no request only if the cached object shows that there is nothing
// to do. If the cache lacks the object, fails, or lags behind a write made through
// memo, the server is read. Every write is based on such a read, never on the
// cache. Another writer's change is repaired once the cache shows it.
//
// If the cache strips managedFields, keep your own manager's entry (see
// informer.CompactOptions). Without it, each object costs one read after a
// restart and after another writer's edit.
//
// To add a wrapper of your own, wrap c. Behind a wrapper, the result of Cached
// reads from the server in every call, and logs that once at the default level.
func Cached[T Object](c Client[T], get func(name string) (T, error), memo *Memo) Client[T] {
	route := routeOf(c)
	switch {
	case route.broken:
		return &client[T]{route}
	case get == nil || memo == nil:
		return broken[T](errors.New("a cached client needs a get function and a Memo"))
	case memo.MaxAge < 0:
		return broken[T](errors.New("the Memo's MaxAge is negative"))
	}
	route.cache = &internalmemo.Cache{
		Get:   func(name string) (object.Object, error) { return server.OrError(get(name)) },
		Table: &memo.table, MaxAge: cmp.Or(memo.MaxAge, defaultMaxAge), TrustCache: memo.TrustCache,
	}
	if route.wrapped = &memo.wrapped; memo.TrustCache && memo.MaxAge == 0 {
		route.cache.Sliding, route.cache.MaxAge = true, internalmemo.DefaultIdleTime
	}
	return &client[T]{route}
}
