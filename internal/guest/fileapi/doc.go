// Package fileapi serves the agent's file routes: AIO's under /v1/file/, and Sallyport's own
// under /v1/ext/files/. It works on Linux only.
//
// Every operation runs with the rights of one of the sandbox's users. AIO's routes and an
// admin's copy reach whatever that user can; the others stay inside the permitted paths.
package fileapi
