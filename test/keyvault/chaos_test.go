package keyvault_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// consent is what people have said about purging one vault.
type consent struct {
	label     bool
	mode      v1alpha1.CreateMode
	confirmed string
}

// A subject is a vault under chaos, in a namespace of its own.
type subject struct {
	vault

	mu       sync.Mutex // guards the fields below
	consents []consent  // in order; the last may still be on its way to the API server
	stored   int        // the newest that is certainly there
	lastRead int        // what stored was when the deleted vault was last read; -1 once that is used
}

// change notes the new consent first, so that the notes cover whatever the reconciler can see.
func (s *subject) change(edit func(*consent), apply func()) {
	s.mu.Lock()
	next := s.consents[len(s.consents)-1]
	edit(&next)
	s.consents = append(s.consents, next)
	s.mu.Unlock()
	apply()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = len(s.consents) - 1
}

// checkPurge states the guards again, from the docs and with none of the reconciler's code.
func (s *subject) checkPurge() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastRead < 0 {
		return errors.New("the deleted vault was not read first")
	}
	consents := s.consents[s.lastRead:]
	s.lastRead = -1
	purged := s.azure()
	if purged.Name == "" {
		return nil // An earlier purge has just finished.
	}
	kv, err := s.read()
	switch owner := purged.Tags[ownerTag]; {
	case err != nil:
		return err
	case kv.Annotations[v1alpha1.AnnotationResourceID] != "":
		return errors.New("the object has held it")
	case purged.Group != "rg" || purged.Location != "westus":
		return errors.New("it was elsewhere")
	case owner != "" && owner != s.owner():
		return errors.New("it is another's")
	case purged.Properties["enablePurgeProtection"] == true:
		return errors.New("it is protected")
	case !slices.ContainsFunc(consents, func(c consent) bool {
		disposable := purged.Tags[disposableTag] == "true" && purged.Tags[creatorTag] == s.owner()
		return c.label && c.mode == "createOrPurge" && (disposable || c.confirmed == deletionDate(purged))
	}):
		return fmt.Errorf("nobody consented: %+v, tags %v", consents, purged.Tags)
	}
	return nil
}

func deletionDate(v cloudsim.Vault) string { return v.DeletedAt.UTC().Format(time.RFC3339) }

// A purgeChecker stands between the reconciler and ARM, and checks each purge before it goes through.
type purgeChecker struct {
	t        *testing.T
	next     http.RoundTripper
	subjects map[string]*subject // by azureName
	purges   atomic.Int32
}

func (r *purgeChecker) RoundTrip(request *http.Request) (*http.Response, error) {
	target, purge := strings.CutSuffix(request.URL.Path, "/purge")
	switch s := r.subjects[path.Base(target)]; {
	case purge:
		r.purges.Add(1)
		if err := s.checkPurge(); err != nil {
			r.t.Errorf("%s was purged although %v", s.Spec.AzureName, err)
		}
	case strings.Contains(target, "/deletedVaults/"):
		s.mu.Lock()
		s.lastRead = s.stored
		s.mu.Unlock()
	}
	return r.next.RoundTrip(request)
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// redeploy applies the object again if it has gone, often onto a deleted vault that someone else left.
func (s *subject) redeploy(random *rand.Rand) bool {
	leftover := pick(random, nil, disposable, untagged, unproven, someoneElses, protected, inGroupA, inEastUS, withSecret)
	if _, err := s.read(); !apierrors.IsNotFound(err) {
		return false
	}
	if leftover != nil {
		s.existing(deleted, pick(random, disposable, disposable, withSecret), leftover)
	}
	s.change(func(c *consent) { c.mode, c.confirmed = "createOrPurge", "" }, func() { s.apply() })
	return true
}

func (s *subject) disturb(random *rand.Rand) {
	if s.redeploy(random) {
		return
	}
	switch random.IntN(9) {
	case 0:
		mode := pick[v1alpha1.CreateMode](random, "default", "recover", "createOrRecover", "createOrPurge", "createOrPurge")
		s.change(func(c *consent) { c.mode = mode }, func() { s.set("createMode", `"`+string(mode)+`"`) })
	case 1:
		s.set("sku", pick(random, `{"name":"standard"}`, `{"name":"premium"}`))
	case 2:
		on := random.IntN(3) > 0
		s.change(func(c *consent) { c.label = on }, func() { s.label(v1alpha1.LabelAllowPurge, fmt.Sprintf(`"%t"`, on)) })
	case 3:
		date := pick(random, deletionDate(s.azure()), "2020-01-01T00:00:00Z", "true")
		s.change(func(c *consent) { c.confirmed = date }, func() { s.annotate(v1alpha1.AnnotationConfirmPurge, date) })
	case 4:
		s.cloud.ARM.SoftDelete(s.Spec.AzureName)
	case 5, 6:
		s.startDeleting()
	default:
		fault := pick(random,
			cloudsim.Fault{Status: http.StatusInternalServerError},
			cloudsim.Fault{Status: http.StatusTooManyRequests},
			cloudsim.Fault{Status: http.StatusForbidden, Code: "AuthorizationFailed"},
			cloudsim.Fault{Status: http.StatusConflict, Code: "ConflictError"},
			cloudsim.Fault{Status: http.StatusGatewayTimeout, Applied: true},
			cloudsim.Fault{Garbage: true},
			cloudsim.Fault{Delay: 100 * time.Millisecond})
		fault.Action = pick(random, cloudsim.Any, cloudsim.GetVault, cloudsim.PutVault, cloudsim.GetDeletedVault, cloudsim.PurgeVault, cloudsim.DeleteVault)
		fault.Times = 1 + random.IntN(2)
		s.inject(fault)
	}
}

// settled returns nil if the object has gone, is truly Ready, or waits with good cause.
func (s *subject) settled() error {
	kv, err := s.read()
	if apierrors.IsNotFound(err) {
		return nil
	}
	ready, inAzure := readyOf(kv), s.state()
	unseen := inAzure == absent || s.azure().Location != "westus"
	// That wait lasts five minutes, since a recovery may still be under way.
	if strings.Contains(ready.Message, "is recovering") && (unseen || s.azure().Deleted() && kv.DeletionTimestamp != nil) {
		return nil
	}
	causes := map[string]bool{
		"Succeeded":        !inAzure.deleted && inAzure.sku == kv.Spec.Properties.SKU.Name,
		"NothingToRecover": unseen,
		"SoftDeleted":      s.azure().Deleted(),
		"PurgeRefused":     s.azure().Deleted(),
		"DeletedElsewhere": s.azure().Deleted(),
		"AdoptionRefused":  s.azure().Tags[ownerTag] == "",
		"OwnedByAnother":   s.azure().Tags[ownerTag] != s.owner(),
	}
	if err != nil || kv.DeletionTimestamp != nil || ready.ObservedGeneration != kv.Generation || !causes[ready.Reason] {
		return errors.Join(err, fmt.Errorf("the vault is %+v, and the object %+v", inAzure, kv))
	}
	return nil
}

func TestRandomChangesCauseNoUnguardedPurgeAndConverge(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, e := rand.New(rand.NewPCG(seed, 0)), newEnvironment(t)
			e.cloud.ARM.SetTiming(cloudsim.Timing{Provision: 50 * time.Millisecond, Purge: 150 * time.Millisecond})
			checker := &purgeChecker{t: t, next: e.toARM, subjects: map[string]*subject{}}
			e.toARM = checker
			var subjects []*subject
			for range 6 {
				v := e.tenant(t, v1alpha1.LabelAllowPurge).vault("createOrPurge").existing(deleted, disposable).apply()
				s := &subject{vault: v, consents: []consent{{label: true, mode: "createOrPurge"}}, lastRead: -1}
				subjects, checker.subjects[v.Spec.AzureName] = append(subjects, s), s
			}
			stop := e.reconcile(t, 100*time.Millisecond)
			subjects[0].await("Succeeded")

			for step := range 300 {
				if step%50 == 49 {
					stop()
					stop = e.reconcile(t, 100*time.Millisecond)
				}
				pick(random, subjects...).disturb(random)
				time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
			}
			e.cloud.ARM.ClearFaults()
			for _, s := range subjects {
				testenv.Eventually(t, s.settled)
			}
			stop()
			if n := checker.purges.Load(); n == 0 {
				t.Error("the checker saw no purge")
			} else {
				t.Logf("the checker saw %d purges", n)
			}
		})
	}
}
