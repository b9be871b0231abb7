.PHONY: generate-kube
generate-kube:
	go tool -modfile=tools/go.mod controller-gen object crd paths=./api/v1alpha1 output:crd:dir=deploy/crds
