// Package fakes is the one place where production code asks whether it is talking to one of client-go's
// fake clients. Each use is a path that unit tests take and a server does not, so keep them few.
package fakes

import "k8s.io/client-go/util/watchlist"

// SharesWatchedObjects reports whether the client's watches may deliver the very objects that it stores,
// so that they must be copied before they are changed. A real client decodes a new object for each event.
func SharesWatchedObjects(client any) bool {
	return watchlist.DoesClientNotSupportWatchListSemantics(client) // only the fakes say so
}
