package inject

import (
	"bytes"
	"encoding/pem"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/deploy"
	"github.com/credbroker/credbroker/internal/text"
)

const (
	label                 = "credbroker.dev/inject"
	awsIdentityAnnotation = "credbroker.dev/aws-identity"
	caAnnotation          = "credbroker.dev/ca"
)

// sidecar is the content of [deploy.Sidecar].
type sidecar struct {
	Container, Volume yaml.Node
	NonRootUser       yaml.Node `yaml:"nonRootUser"`
	Parts             []struct {
		LabelValues []string `yaml:"labelValues"`
		Annotation  string
		Args, Env   yaml.Node
		AppEnv      yaml.Node `yaml:"appEnv"`
	}
	Loopback string
	Patterns map[string]*regexp.Regexp
	Refusals map[string]string

	ca string
}

func newSidecar(options Options) (*sidecar, error) {
	root, err := parse([]byte(strings.NewReplacer(
		"<image>", strconv.Quote(options.Image),
		"<audience>", strconv.Quote(options.Audience),
		"<broker>", strconv.Quote(options.Service+"-headless."+options.Namespace+".svc:8443"),
		"<server-name>", strconv.Quote(options.Service+"."+options.Namespace+".svc"),
	).Replace(deploy.Sidecar)))
	if err != nil {
		return nil, err
	}
	for node := range walk(root) {
		node.HeadComment, node.FootComment = "", ""
	}
	s := &sidecar{ca: certificatesIn(options.CA)}
	if s.ca == "" || bytes.Contains(options.CA, []byte("PRIVATE KEY")) {
		return nil, errors.New("--ca must hold the broker's CA as PEM certificates, and no key")
	}
	return s, root.Decode(s)
}

func certificatesIn(file []byte) string {
	var certificates []byte
	for block, rest := pem.Decode(text.Decode(file)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return string(certificates)
}

// pod is a Pod, or a workload's template for one.
type pod struct{ *yaml.Node }

func (p pod) clouds() string { return valueOf(p.Node, "metadata", "labels", label) }

func (p pod) annotation(key string) string { return valueOf(p.Node, "metadata", "annotations", key) }

// keys returns the names of the pod's labels or annotations.
func (p pod) keys(field string) (keys []string) {
	for entry := range slices.Chunk(itemsOf(p.Node, "metadata", field), 2) {
		keys = append(keys, entry[0].Value)
	}
	return keys
}

func (s *sidecar) isMeantFor(p pod) bool {
	return slices.ContainsFunc(append(p.keys("labels"), p.keys("annotations")...), s.Patterns["meant"].MatchString)
}

func (s *sidecar) check(p pod) error {
	var hostNetwork bool
	if node := get(p.Node, "spec", "hostNetwork"); node != nil {
		if err := node.Decode(&hostNetwork); err != nil {
			return err
		}
	}
	otherAnnotations := slices.DeleteFunc(p.keys("annotations"), func(key string) bool { return key == v1alpha1.AnnotationCredentialFrom })
	switch {
	case !slices.Contains([]string{"azure", "aws", "both"}, p.clouds()):
		return errors.New(s.Refusals["label"])
	case hostNetwork:
		return errors.New(s.Refusals["hostNetwork"])
	case p.clouds() != "azure" && !s.Patterns["awsIdentity"].MatchString(p.annotation(awsIdentityAnnotation)):
		return errors.New(s.Refusals["awsIdentity"])
	case p.clouds() == "azure" && slices.Contains(p.keys("annotations"), awsIdentityAnnotation):
		return errors.New(s.Refusals["unusedAWSIdentity"])
	case slices.ContainsFunc(append(p.keys("labels"), otherAnnotations...), s.Patterns["credentialFrom"].MatchString):
		return errors.New(s.Refusals["credentialFrom"])
	}
	return nil
}

// addTo reports whether it changed the pod. It leaves alone one that has the sidecar.
func (s *sidecar) addTo(p pod) bool {
	spec := get(p.Node, "spec")
	if named(itemsOf(spec, "initContainers"), valueOf(&s.Container, "name")) != nil {
		return false
	}
	container := expand(&s.Container)
	var appEnv []*yaml.Node
	for _, part := range s.Parts {
		if slices.Contains(part.LabelValues, p.clouds()) && (part.Annotation == "" || slices.Contains(p.keys("annotations"), part.Annotation)) {
			appendTo(container, "args", part.Args.Content...)
			appendTo(container, "env", part.Env.Content...)
			appEnv = append(appEnv, part.AppEnv.Content...)
		}
	}
	if valueOf(spec, "securityContext", "runAsUser") == "0" {
		set(get(container, "securityContext"), "runAsUser", &s.NonRootUser)
	}
	for _, app := range slices.Concat(itemsOf(spec, "initContainers"), itemsOf(spec, "containers")) {
		s.setEnvironment(app, appEnv)
	}
	initContainers := ensure(spec, "initContainers", yaml.SequenceNode)
	initContainers.Content = slices.Insert(initContainers.Content, 0, container)
	appendTo(spec, "volumes", &s.Volume)
	set(ensure(get(p.Node, "metadata"), "annotations", yaml.MappingNode), caAnnotation, scalar(s.ca))
	return true
}

// named returns the item with a name, or nil.
func named(items []*yaml.Node, name string) *yaml.Node {
	for _, item := range items {
		if valueOf(item, "name") == name {
			return item
		}
	}
	return nil
}

func appendTo(mapping *yaml.Node, key string, items ...*yaml.Node) {
	sequence := ensure(mapping, key, yaml.SequenceNode)
	sequence.Content = append(sequence.Content, items...)
}
