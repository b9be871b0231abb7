package e2e_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/internal/testenv"
)

func testTutorial(e *environment) {
	e.skipShutdownDelay()
	e.reserve(system, "team-a")
	e.t.Cleanup(func() { e.shell("kubectl delete callergrant tenant-apps --ignore-not-found") })
	app := newApp()
	app.Secrets = []string{"tutorial-secret"}
	e.callClouds("add-app", app, nil)

	for _, b := range []block{tutorialCertificates, tutorialInstall, tutorialGrant, tutorialTenant} {
		e.paste(b, "AZURE_SUBSCRIPTION_ID="+app.Subscriptions[0], "AZURE_TENANT_ID="+app.TenantID,
			"AZURE_CLIENT_ID="+app.ClientID, "AZURE_CLIENT_SECRET="+app.Secrets[0])
	}
	testenv.WantMentions(e.t, e.paste(tutorialDiff), "team-a/aso-credential")
	e.paste(tutorialPod, "APP_IMAGE="+workloadImage)
	e.paste(tutorialApplyPod)
	var log string
	e.await(func() (err error) {
		log, err = e.tryPaste(tutorialPodLog)
		return errors.Join(err, testenv.Mentions(log, "Secret/team-a/aso-credential", "token ready"))
	})
	token := strings.TrimSpace(e.awaitWorkload(&e.awaitPods("team-a", "", 1)[0], "azure"))
	e.expectOwners(token, app.ClientID)
	if strings.Contains(log, token) {
		e.t.Error("the pod's log has the token")
	}

	e.await(func() error {
		_, err := e.tryPaste(tutorialOtherTenant)
		return testenv.Mentions(fmt.Sprint(err), "CALLER_NOT_GRANTED")
	})
	e.await(func() error {
		audit, err := e.tryPaste(tutorialAuditLog)
		return errors.Join(err, testenv.Mentions(audit, `"Enroll"`, `"WatchToken"`, "CALLER_NOT_GRANTED"))
	})
}
