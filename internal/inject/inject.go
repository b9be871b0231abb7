// Package inject adds the proxy to the pods in a file of manifests, as the chart's admission policy
// does in a cluster.
package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/text"
)

// Options describe the broker that the pods are to use.
type Options struct {
	Image string
	// CA is the broker's CA, as PEM.
	CA []byte
	// Service and Namespace name the broker's Service.
	Service, Namespace string
	// Audience is that of enrollment.
	Audience string
}

var separator = regexp.MustCompile(`(?m)^---[ \t]*(#.*)?\r?\n`)

// Manifests returns a file of YAML documents with the proxy in each pod that has the label. A
// document that needs no change is kept byte for byte. It fails if no pod has the label.
func Manifests(file []byte, options Options) ([]byte, error) {
	definition, err := newSidecar(options)
	if err != nil {
		return nil, err
	}
	file = text.Decode(file)
	var result []byte
	var labelled, start int
	for _, next := range append(separator.FindAllIndex(file, -1), []int{len(file), len(file)}) {
		document, pods, err := definition.injectDocument(file[start:next[0]])
		if err != nil {
			return nil, fmt.Errorf("the document that starts at line %d: %w", 1+bytes.Count(file[:start], []byte("\n")), err)
		}
		result = append(append(result, document...), file[next[0]:next[1]]...)
		labelled, start = labelled+pods, next[1]
	}
	if labelled == 0 {
		return nil, fmt.Errorf("no pod or pod template has the label %s", label)
	}
	return result, nil
}

// injectDocument returns the new text, and the number of pods with the label.
func (s *sidecar) injectDocument(document []byte) ([]byte, int, error) {
	root, err := parse(document)
	if err != nil {
		return nil, 0, err
	}
	workloads := root.Content
	if items := itemsOf(root.Content[0], "items"); items != nil { // It is a List.
		workloads = items
	}
	var labelled int
	var changed bool
	for _, workload := range workloads {
		pods, err := s.podsOf(pod{workload})
		if err != nil {
			return nil, 0, err
		}
		for _, p := range pods {
			labelled++
			changed = s.addTo(p) || changed
		}
	}
	if !changed {
		return document, labelled, nil
	}
	if json.Valid(document) {
		for node := range walk(root) {
			node.Style &^= yaml.FlowStyle
		}
	}
	printed, err := format(root)
	return printed, labelled, err
}

// podsOf returns the pods and pod templates with the label in one object.
func (s *sidecar) podsOf(workload pod) (pods []pod, _ error) {
	var hasPod bool
	for node := range walk(workload.Node) {
		if get(node, "spec", "containers") == nil {
			continue
		}
		hasPod = true
		p := pod{node}
		if !s.isMeantFor(p) {
			continue
		}
		if err := s.check(p); err != nil {
			return nil, err
		}
		if from := v1alpha1.AnnotationCredentialFrom; workload.annotation(from) != "" && p.annotation(from) == "" {
			return nil, fmt.Errorf("move the annotation %s to the pod template", from)
		}
		pods = append(pods, p)
	}
	if hasPod && len(pods) == 0 && s.isMeantFor(workload) {
		return nil, fmt.Errorf("move the label %s and its annotations to the pod template", label)
	}
	return pods, nil
}

// format fails if the text would not mean what the nodes do.
func format(root *yaml.Node) ([]byte, error) {
	var printed bytes.Buffer
	encoder := yaml.NewEncoder(&printed)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	var want, got any
	if err := errors.Join(encoder.Encode(root), encoder.Close(), root.Decode(&want), yaml.Unmarshal(printed.Bytes(), &got)); err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(got, want) {
		return nil, errors.New("a value would change when it is printed: write text of several lines in double quotes")
	}
	return printed.Bytes(), nil
}
