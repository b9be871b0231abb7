package inject

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Programs differ in which of these they read, and in which they prefer.
var noProxy = []string{"NO_PROXY", "no_proxy"}

// setEnvironment adds the variables that a container does not set itself. The chart's
// injection.yaml has the same rules.
func (s *sidecar) setEnvironment(container *yaml.Node, variables []*yaml.Node) {
	s.exemptLoopback(container)
	for _, variable := range variables {
		if named(itemsOf(container, "env"), valueOf(variable, "name")) == nil {
			appendTo(container, "env", variable)
		}
	}
}

// exemptLoopback adds loopback to both noProxy variables, and keeps the hosts that they list.
func (s *sidecar) exemptLoopback(container *yaml.Node) {
	own := slices.DeleteFunc(slices.Clone(itemsOf(container, "env")), func(v *yaml.Node) bool {
		return !slices.Contains(noProxy, valueOf(v, "name"))
	})
	// Some programs understand * only if it stands alone.
	if slices.ContainsFunc(own, func(v *yaml.Node) bool { return valueOf(v, "value") == "*" }) {
		return
	}
	for _, v := range own {
		if get(v, "valueFrom") == nil {
			hosts := s.Loopback
			if listed := valueOf(v, "value"); listed != "" {
				hosts = listed + "," + hosts
			}
			set(v, "value", scalar(hosts))
		}
	}
	var inherited strings.Builder
	for _, name := range noProxy {
		if named(own, name) != nil || len(itemsOf(container, "envFrom")) > 0 {
			inherited.WriteString("$(" + name + "),")
		}
	}
	for _, name := range noProxy {
		if named(own, name) == nil {
			variable := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
			set(variable, "name", scalar(name))
			set(variable, "value", scalar(inherited.String()+s.Loopback))
			appendTo(container, "env", variable)
		}
	}
}
