package page

import (
	"fmt"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

func TestPageReportsOnASandboxBeforeAndAfterItsRemoval(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	allowed, model, asked := lab.NewHost(t, "registry"), lab.NewHost(t, "model"), lab.NewHost(t, "paste")
	home := patientHome(t, lab.Env("TOKEN=a-value-for-the-test"), lab.TrustOrigins(t),
		lab.Set("sandbox.network.upload_limits", []map[string]string{{"host": model.Name, "limit": "none"}}))
	s := home.NewSandbox(t, "--name", "job", "--allow", allowed.Name, "--allow", model.Name, "--secret", "TOKEN@"+model.Name,
		"--upload-limit", "10m", "-v", home.Mkdir(t, "source")+":/source", "-e", "CI=1")
	s.Sh(t, "head -c 300000 /dev/zero | curl -sSf -T - https://%s/digest && curl -sSf https://%s/", allowed, model).OK()
	s.Sh(t, "curl -s https://%s/ # %s\u202e", asked, markup)
	home.Run(t, "deny", pendingPrompts(t, home)[0].ID).OK()

	p := browser.Open(t, home)
	showSandbox(p, s.ID)
	p.Click(".sandboxes header a", "Report")
	p.AwaitText(`[data-part="about"]`, "running")
	p.AwaitText(`[data-part="access"]`, "writable")
	p.AwaitText(`[data-part="secrets"]`, model.Name)
	p.AwaitText(`.reports [data-host="`+allowed.Name+`"] b`, "310 kB")
	p.AwaitText(`[data-part="refusals"]`, asked.Name)
	p.AwaitText(`[data-part="decisions"]`, "admin via the command line")
	p.AwaitText(`[data-part="events"] code`, markup+`\u{202e}`)
	p.CheckLayout("report")
	for _, width := range []int64{320, 1440} {
		p.Resize(width, 2200)
		p.Screenshot(fmt.Sprint("report-whole-", width))
	}

	home.Kill(t, "sidecar")
	p.AwaitText(`[data-part="about"] .problem`, "A gap")
	home.Run(t, "rm", s.ID).OK()
	home.NewSandbox(t, "--name", "job")
	p.AwaitText(`[data-part="about"]`, "removed")
	p.AwaitText(`.reports [data-host="`+model.Name+`"] b`, "Not known")
	p.CheckLayout("report-gap")

	p.Click(".bar nav a", "Reports")
	p.Await(`document.querySelectorAll("#lives li").length === 2`)
	p.CheckLayout("reports")
	p.Click("#lives a", "job")
	p.AwaitText(`[data-part="hosts"]`, "No host.")
}
