// Package watchkeys turns a watch request into a storage key, for programs that serve or proxy
// Kubernetes-style watches from etcd or another store of keys.
//
// There are three steps:
//
//  1. Describe where a resource lives: [For] knows kube-apiserver's layout, and a [Resource]
//     literal describes any other.
//  2. [Resource.Resolve] turns a request into a [Plan]: the narrowest key, the version to start
//     from, and the terms that the key could not express.
//  3. [Watch] runs the plan on your [Storage] and applies those terms.
//
// A key alone usually selects more than was asked for. If you run a plan yourself, apply
// Plan.Rest to every object, or set Resource.Strict to refuse the requests that leave any.
//
// What is wrong with a request is reported as an API status error, ready to send to the client.
package watchkeys
