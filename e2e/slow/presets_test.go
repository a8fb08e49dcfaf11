package slow

import (
	"fmt"
	"os/exec"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// imageWithPipAndMaven returns the lab's image with this Debian machine's pip, Java and Maven.
func imageWithPipAndMaven(t *testing.T) string {
	lab.Need(t, "/usr/bin/pip3")
	lab.Need(t, "/usr/bin/mvn")
	name := lab.Unique(lab.Prefix + "tools")
	lab.Docker(t, "create", "--pull", "never", "--name", name, lab.Image(t), "true")
	defer lab.Docker(t, "rm", name)
	const script = `cd / && java=$(readlink -f usr/bin/java) && tar -c --exclude jmods usr/bin/pip3 usr/lib/python3/dist-packages/pip \
		usr/bin/java usr/bin/mvn etc/alternatives/java etc/alternatives/mvn etc/java-* etc/maven usr/share/maven usr/share/java ".${java%/bin/java}" | docker cp - "$0:/"`
	if out, err := exec.Command("sh", "-c", script, name).CombinedOutput(); err != nil {
		t.Fatalf("copy the tools: %v: %s", err, out)
	}
	lab.Docker(t, "commit", name, name)
	t.Cleanup(func() { lab.Docker(t, "rmi", name) })
	return name
}

func TestPipAndMavenPresetsFollowTheirSettings(t *testing.T) {
	t.Parallel()
	index, extra, overridden := lab.NewHost(t, "index"), lab.NewHost(t, "extra"), lab.NewHost(t, "overridden")
	mirror, profile, unused := lab.NewHost(t, "mirror"), lab.NewHost(t, "profile"), lab.NewHost(t, "unused")
	image := lab.DerivedImage(t, imageWithPipAndMaven(t), fmt.Sprintf(`printf '[global]\nindex-url = https://%s/simple/\nextra-index-url =\n  https://%s/simple/\n' >/etc/pip.conf
		mkdir /root/.m2 && echo '<settings><mirrors>
			<mirror><id>ours</id><mirrorOf>central</mirrorOf><url>http://%s/m2</url></mirror>
			<mirror><id>idle</id><mirrorOf>nothing</mirrorOf><url>https://%s/m2</url></mirror></mirrors>
			<profiles><profile><id>p</id><activation><activeByDefault>true</activeByDefault></activation>
			<repositories><repository><id>more</id><url>https://%s/m2</url></repository></repositories></profile></profiles></settings>' >/root/.m2/settings.xml`,
		overridden, extra, mirror, unused, profile))
	home := lab.NewHome(t, lab.Set("sandbox.network.approval", "deny"), lab.Set("sandbox.network.presets", []string{"pip", "maven"}))

	home.Run(t, "run", "-d", "--name", "tools", "--image", image, "-e", "PIP_INDEX_URL=https://me:hunter2@"+index.Name+"/simple/", "--", "sleep", "600").OK().WantText(
		fmt.Sprintf("pip allows %s, %s, as", extra.Port(443), index.Port(443)), fmt.Sprintf("maven allows %s, %s, as", mirror.Port(80), profile.Port(443)))
	s := lab.Sandbox{Home: home, ID: "tools"}
	s.Sh(t, "cd /tmp && pip3 install -q --disable-pip-version-check --cert %s --target . %s && python3 -c 'import %[2]s'", lab.CAPath, servers.Package).WantText(servers.Installed)
	extra.WantEvent(t, servers.HTTP, "/simple/"+servers.Package)
	s.Sh(t, "mvn -B -q lab:plugin:1:goal") // the mirror has no such plugin
	mirror.WantEvent(t, servers.HTTP, "/m2/lab/plugin/1/")

	home.Run(t, "run", "--", "true").WantCode(0).WantText("the image has no mvn", "the image has no pip")
}
