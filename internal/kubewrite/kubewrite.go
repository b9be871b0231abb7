// Package kubewrite holds all that the broker writes to a cluster: the Ready condition
// of its own grants and identities, Events and, if asked, the controller identity.
//
// Serving reads none of it and waits for none of it, so a failure here is logged
// and retried, and never returned.
package kubewrite

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/credbroker/credbroker/resolver"
)

const (
	leaseName      = "credbroker-status"
	fieldManager   = "credbroker"
	requestTimeout = 10 * time.Second
)

// Ready keeps Ready current until ctx ends, whenever this replica holds the Lease
// credbroker-status in leaseNamespace. It fails only if config is unusable.
func Ready(ctx context.Context, config *rest.Config, r *resolver.Resolver, leaseNamespace string, log *slog.Logger) error {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS, config.Burst = requestTimeout, 100, 100
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	pod, _ := os.Hostname() // It only tells people who leads.
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: leaseNamespace, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: pod + "_" + rand.Text()},
	}
	for ctx.Err() == nil && err == nil {
		err = whileLeading(ctx, lock, func(ctx context.Context) {
			log.Info("elected to write status")
			(&readyWriter{objects: objects, resolver: r, log: log}).run(ctx)
		})
	}
	return err
}

// whileLeading waits for the lock, and runs lead until the lock is lost or ctx ends.
func whileLeading(ctx context.Context, lock resourcelock.Interface, lead func(context.Context)) error {
	// The elector would not wait for lead, so it only passes the term on.
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:            lock,
		LeaseDuration:   30 * time.Second,
		RenewDeadline:   20 * time.Second,
		RetryPeriod:     4 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { elector.Run(ctx) })
	select {
	case term := <-elected:
		lead(term)
	case <-ctx.Done():
	}
	running.Wait()
	return nil
}
