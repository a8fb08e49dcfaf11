package spec

import "sallyport/internal/config"

// IsService reports whether the sandbox is to be started again whenever it ends. That is for
// a detached command alone: any other sandbox has an owner, who decides when it runs.
func (s Spec) IsService() bool {
	return s.Config.Restart == config.RestartAlways && !s.Foreground && !s.Session && !s.Idle && s.Client == ""
}
