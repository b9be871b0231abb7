package kubewrite

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
)

// Only the order of the writes is tested here. test/cluster has their content, on a real API server.
func TestNamespacesTakeTurns(t *testing.T) {
	const busyCount, lateAfter = 500, 10
	testenv.InVirtualTime(t, func(t *testing.T) {
		dir := t.TempDir()
		identities := []string{fx.WebIdentity("other", "r")}
		for i := range busyCount {
			identities = append(identities, strings.Replace(fx.WebIdentity("busy", "r"), "aws-workload", fmt.Sprint("identity-", i), 1))
		}
		fx.Write(t, dir, "first.yaml", identities...)
		reader := testenv.Must(folder.Open([]string{dir}, folder.Options{}))

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var order []string
		client := fake.NewSimpleDynamicClient(runtime.NewScheme())
		client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if action.GetVerb() == "patch" {
				order = append(order, action.GetNamespace())
				switch len(order) {
				case lateAfter:
					fx.Write(t, dir, "late.yaml", fx.WebIdentity("late", "r"))
					testenv.Must(reader.View(ctx, true))
				case busyCount + 2:
					cancel()
				}
			}
			return true, &unstructured.Unstructured{}, nil
		})
		w := readyWriter{objects: client, resolver: testenv.Must(resolver.New(reader, resolver.Config{})), log: slog.New(slog.DiscardHandler)}
		w.run(ctx)

		for namespace, wantBy := range map[string]int{"other": 2, "late": 60} {
			if place := slices.Index(order, namespace) + 1; place == 0 || place > wantBy {
				t.Errorf("%s had write number %d, want one of the first %d", namespace, place, wantBy)
			}
		}
	})
}
