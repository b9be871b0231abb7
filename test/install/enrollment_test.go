package install_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/test/internal/certmanager"
)

func TestAPortIsOpenOnlyWhileItsFeatureIsOn(t *testing.T) {
	for values, want := range map[string][]int32{
		"":                            {8443},
		"enrollment: {enabled: true}": {8443, 8444},
		"sts: {enabled: true}":        {8443, 8445},
		"entra: {enabled: true}":      {8443, 8446},
	} {
		rendered := render(t, values)
		ports := map[string][]int32{}
		for name, service := range typed[corev1.Service](t, rendered, "Service") {
			for _, port := range service.Spec.Ports {
				ports[name] = append(ports[name], port.Port)
			}
		}
		for _, port := range typed[networkingv1.NetworkPolicy](t, rendered, "NetworkPolicy")["credbroker"].Spec.Ingress[0].Ports {
			ports["NetworkPolicy"] = append(ports["NetworkPolicy"], port.Port.IntVal)
		}
		for _, where := range []string{"credbroker", "credbroker-headless", "NetworkPolicy"} {
			if got := slices.Sorted(slices.Values(ports[where])); !slices.Equal(got, want) {
				t.Errorf("with %q, %s has the ports %v, want %v", values, where, got, want)
			}
		}
	}
}

func TestEnrollmentHasItsOwnCAEvenWithYourOwnIssuer(t *testing.T) {
	rendered := render(t, "{enrollment: {enabled: true}, tls: {certManager: {issuerRef: {kind: Issuer, name: mine}}}}")
	ca := typed[certmanager.Certificate](t, rendered, "Certificate")["credbroker-enrollment-ca"]
	issuers := typed[struct{}](t, rendered, "Issuer")
	if ca == nil || !ca.Spec.IsCA || len(issuers) != 1 || issuers[ca.Spec.IssuerRef.Name] == nil {
		t.Errorf("the CA is %+v and the Issuers are %v, want only the one that signs that CA", ca, issuers)
	}
}

func TestAReconcilerThatEnrollsMountsNoKey(t *testing.T) {
	rendered := render(t, `
enrollment: {enabled: true, caSecret: signing, audience: other}
keyvault: {enroll: true, grant: {allowIdentities: [previews]}}
tls: {secrets: {broker: mine}}
networkPolicy: {egress: [{ports: [{port: 443}]}]}`)
	want := []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", Audience: "other", ExpirationSeconds: new(int64(3600))}},
		{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "mine"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
	}
	pod := typed[appsv1.Deployment](t, rendered, "Deployment")["credbroker-keyvault"].Spec.Template.Spec
	if diff := cmp.Diff(want, pod.Volumes[0].Projected.Sources); diff != "" {
		t.Error(diff)
	}
	grant := typed[v1alpha1.CallerGrant](t, rendered, "CallerGrant")["credbroker-keyvault"].Spec
	if !grant.AllowEnrollment || !slices.Equal(grant.Azure.AllowIdentities, []string{"previews"}) {
		t.Errorf("its grant is %+v", grant)
	}
	egress := typed[networkingv1.NetworkPolicy](t, rendered, "NetworkPolicy")["credbroker-keyvault"].Spec.Egress
	if toBroker := egress[len(egress)-1].Ports; len(toBroker) != 2 || toBroker[1].Port.IntVal != 8444 {
		t.Errorf("it may reach the broker on %v, want 8443 and 8444", toBroker)
	}
}

func TestTheEntraEndpointAddsTheNameThatARegionalAuthorityNeeds(t *testing.T) {
	for values, want := range map[string]bool{"": false, "entra: {enabled: true}": true} {
		names := typed[certmanager.Certificate](t, render(t, values), "Certificate")["credbroker"].Spec.DNSNames
		if slices.Contains(names, "credbroker-system.svc") != want || !slices.Contains(names, "credbroker.credbroker-system.svc") {
			t.Errorf("with %q, the broker's names are %q", values, names)
		}
	}
}
