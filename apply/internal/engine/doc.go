// Package engine reads one object, decides whether it must be written, and writes it.
//
// A [Request] is one call. Its [Desired] holds what the caller wants, and makes
// the decisions, as pure functions of a live object's [State]. All requests to
// the API server go through the type server. The engine knows no cache: package
// memo decides whether a call can skip the engine's read.
package engine
