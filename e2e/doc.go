// Package e2e tests the built programs on a real Docker engine, through their
// public interface alone. Every test runs inside the closed world of package
// lab. A denial is proved by the silence of the origin and the resolver, next
// to a control that gets through.
package e2e
