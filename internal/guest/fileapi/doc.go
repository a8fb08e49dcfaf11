// Package fileapi serves the agent's file routes: AIO's under /v1/file/, and the
// extensions of package files. It works on Linux only.
//
// Every operation runs with the rights of one of the sandbox's users. AIO's routes
// reach whatever that user can; the extensions stay inside the permitted paths.
package fileapi
