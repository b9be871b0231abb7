package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/kubelist"
)

// requestTimeout bounds every request but lists and watches.
const requestTimeout = 10 * time.Second

// apiServer holds a client for each encoding. They share their connections, so
// that a heartbeat takes the same path as the watches that it confirms.
type apiServer struct {
	core     *corev1client.CoreV1Client
	metadata metadata.Interface
	dynamic  *dynamic.DynamicClient
}

func newAPIServer(config *rest.Config) (*apiServer, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	// A shared limit would queue one tenant's token behind another's. The server
	// limits each caller and namespace, and the API server has its own fairness.
	config.QPS = -1
	if config.UserAgent == "" {
		config.UserAgent = "credbroker"
	}
	config.Wrap(kubelist.Transport)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	var api apiServer
	if api.core, err = corev1client.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if api.metadata, err = metadata.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	api.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient)
	return &api, err
}

func (api *apiServer) getJSON(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := api.core.RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

var errNotInstalled = errors.New("its CRD is not installed")

// discover returns the resource that serves k, or errNotInstalled. It needs no
// right to read CRDs. A 404 alone is never taken for absence, since a proxy may send one.
func (api *apiServer) discover(ctx context.Context, k *kind) (*schema.GroupVersionResource, error) {
	versions, err := api.versionsOf(ctx, k.Group)
	if err != nil {
		return nil, err
	}
	var first *schema.GroupVersionResource
	var stored string // the hash of first's storage version
	for _, version := range versions {
		if first != nil && storageVersionHash(k.WithVersion(version)) != stored {
			continue
		}
		r, err := api.findResource(ctx, k, version)
		if err != nil {
			return nil, err
		} else if r == nil {
			continue
		}
		resource := &schema.GroupVersionResource{Group: k.Group, Version: version, Resource: r.Name}
		if !k.anyVersion || r.StorageVersionHash == storageVersionHash(k.WithVersion(version)) {
			return resource, nil
		}
		first, stored = cmp.Or(first, resource), r.StorageVersionHash
	}
	if first == nil {
		return nil, errNotInstalled
	}
	return first, nil
}

// findResource returns nil if that version of k's group does not serve k.
func (api *apiServer) findResource(ctx context.Context, k *kind, version string) (*metav1.APIResource, error) {
	var served metav1.APIResourceList
	if err := api.getJSON(ctx, "/apis/"+k.Group+"/"+version, &served); err != nil {
		return nil, err
	}
	for _, r := range served.APIResources {
		switch isSubresource := strings.Contains(r.Name, "/"); {
		case r.Kind != k.Kind || isSubresource:
		case r.Namespaced != k.namespaced:
			return nil, fmt.Errorf("%s has the wrong scope: namespaced is %t", k.GroupKind, r.Namespaced)
		default:
			return &r, nil
		}
	}
	return nil, nil
}

// storageVersionHash is how discovery names the version in which a kind is stored.
func storageVersionHash(kind schema.GroupVersionKind) string {
	sum := sha256.Sum256([]byte(kind.Group + "/" + kind.Version + "/" + kind.Kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

// versionsOf returns the versions of a group to try, the preferred one first.
func (api *apiServer) versionsOf(ctx context.Context, group string) ([]string, error) {
	var served metav1.APIGroup
	err := api.getJSON(ctx, "/apis/"+group, &served)
	if apierrors.IsNotFound(err) {
		// Neither is enough alone: an API server that is starting lists only some groups.
		var all metav1.APIGroupList
		if api.getJSON(ctx, "/apis", &all) == nil && !slices.ContainsFunc(all.Groups, func(g metav1.APIGroup) bool { return g.Name == group }) {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, v := range served.Versions {
		// A later version of ours may mean something else.
		if ours := v1alpha1.GroupVersion; group != ours.Group || v.Version == ours.Version {
			versions = append(versions, v.Version)
		}
	}
	return versions, nil
}

// withoutURL returns an error without its request's URL, so that the failures of one
// outage read the same.
func withoutURL(err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err.Error()
	}
	return err.Error()
}

// collection is the objects of one resource in one namespace, or in all.
type collection struct {
	get   func(context.Context, string) (runtime.Object, error)
	list  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func (c collection) each(ctx context.Context, visit func(metav1.Object)) (version string, err error) {
	return kubelist.Each(ctx, c.list, visit)
}

// resourceClient is what client-go's clients have in common.
type resourceClient[Item, List runtime.Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions, subresources ...string) (Item, error)
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func collectionOf[Item, List runtime.Object](c resourceClient[Item, List]) collection {
	return collection{
		get: func(ctx context.Context, name string) (runtime.Object, error) {
			return c.Get(ctx, name, metav1.GetOptions{})
		},
		list:  func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, opts) },
		watch: c.Watch,
	}
}

// secretClient gives the typed client the Get of the others.
type secretClient struct{ corev1client.SecretInterface }

func (c secretClient) Get(ctx context.Context, name string, opts metav1.GetOptions, _ ...string) (*corev1.Secret, error) {
	return c.SecretInterface.Get(ctx, name, opts)
}

func (api *apiServer) secrets(_ schema.GroupVersionResource, namespace string) collection {
	return collectionOf(secretClient{api.core.Secrets(namespace)})
}

func (api *apiServer) metadataOnly(resource schema.GroupVersionResource, namespace string) collection {
	return collectionOf(api.metadata.Resource(resource).Namespace(namespace))
}

// unstructured keeps unknown keys and nulls, which decide what an object means.
func (api *apiServer) unstructured(resource schema.GroupVersionResource, namespace string) collection {
	c := collectionOf(api.dynamic.Resource(resource).Namespace(namespace))
	// The dynamic client decodes a list three times, which is a quarter of a large start's CPU.
	c.list = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		reply := api.core.RESTClient().Get().AbsPath("apis", resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != allNamespaces).
			Resource(resource.Resource).VersionedParams(&opts, scheme.ParameterCodec).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
		body, _ := reply.Raw()
		var page struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []map[string]any `json:"items"`
		}
		if err := cmp.Or(reply.Error(), json.Unmarshal(body, &page)); err != nil {
			return nil, err
		} else if page.Metadata.ResourceVersion == "" || page.Items == nil { // A proxy's reply must not pass for an empty list.
			return nil, fmt.Errorf("the reply is not a list of %s", resource.Resource)
		}
		list := &metainternal.List{ListMeta: page.Metadata}
		for _, item := range page.Items {
			list.Items = append(list.Items, &unstructured.Unstructured{Object: item})
		}
		return list, nil
	}
	return c
}
