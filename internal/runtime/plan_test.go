package runtime

import (
	"reflect"
	"slices"
	"testing"
)

// A new field must be listed here, by someone who has checked that it holds no secret.
func TestPlanReachesOnlyPlainValues(t *testing.T) {
	own := reflect.TypeFor[Plan]().PkgPath()
	var leaves []string
	var walk func(path string, typ reflect.Type)
	walk = func(path string, typ reflect.Type) {
		if from := typ.PkgPath(); from != "" && from != own {
			t.Errorf("%s is a %v, which another package defines", path, typ)
		}
		switch typ.Kind() {
		case reflect.Struct:
			for field := range typ.Fields() {
				walk(path+"."+field.Name, field.Type)
			}
		case reflect.Map:
			if typ.Key() != reflect.TypeFor[string]() {
				t.Errorf("%s has keys of the type %v", path, typ.Key())
			}
			walk(path, typ.Elem())
		case reflect.Slice:
			walk(path, typ.Elem())
		case reflect.String, reflect.Bool, reflect.Int64, reflect.Float64:
			leaves = append(leaves, path[1:])
		default:
			t.Errorf("%s is a %v, which could lead anywhere", path, typ.Kind())
		}
	}
	walk("", reflect.TypeFor[Plan]())
	want := []string{
		"ID", "Instance", "NamePrefix", "Unused", "Lasting", "Copy", "Image",
		"Mounts.HostPath", "Mounts.Volume", "Mounts.SubPath", "Mounts.ContainerPath", "Mounts.ReadOnly", "Mounts.WritableGit", "Mounts.Hide", "Mounts.Within",
		"Environment", "Resources.Memory", "Resources.CPUs", "Resources.Pids", "Resources.Shm",
		"Seccomp", "AgentArgs", "ConfigPath", "SecretFiles", "GVisor", "Docker", "ForImage",
		"Pod.Template", "Pod.Workspace.Size", "Pod.Workspace.StorageClass", "Pod.Workspace.Claim", "Pod.Workspace.SubPath", "Pod.HostUsers",
		"Pod.Images.Name", "Pod.Images.Entrypoint", "Pod.Images.Command", "Pod.Images.User", "Pod.Images.WorkingDir",
		"Uplink", "ProxyImage", "SidecarArgs", "Forward",
	}
	if !slices.Equal(leaves, want) {
		t.Errorf("a plan holds\n%q, want\n%q", leaves, want)
	}
}
