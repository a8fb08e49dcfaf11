package agentproto

// The routes below FilesPrefix that take paths are served below these two as well. An agent that
// has them also has rename, and tar's contents, exclude and owners. An older one answers 404, where
// it might have ignored a header or a parameter.
const (
	WorkspaceFilesPrefix = FilesPrefix + "workspace/" // files.ReachWorkspace
	SandboxFilesPrefix   = FilesPrefix + "sandbox/"   // files.ReachSandbox
)
