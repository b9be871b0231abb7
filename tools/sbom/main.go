// Sbom prints the modules that a Go binary was built from, in CycloneDX's JSON. It has no
// date or serial number, so the same binary gives the same bytes.
//
//	sbom BINARY VERSION
package main

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/CycloneDX/cyclonedx-go"
	"github.com/package-url/packageurl-go"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: sbom BINARY VERSION")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "sbom:", err)
		os.Exit(1)
	}
}

func run(binaryPath, version string) error {
	info, err := buildinfo.ReadFile(binaryPath)
	if err != nil {
		return err
	}
	// Scanners know the standard library by this name.
	libraries := []cyclonedx.Component{component(cyclonedx.ComponentTypeLibrary, "stdlib", strings.TrimPrefix(info.GoVersion, "go"))}
	for _, module := range info.Deps {
		module = cmp.Or(module.Replace, module)
		libraries = append(libraries, component(cyclonedx.ComponentTypeLibrary, module.Path, module.Version))
	}
	bom := cyclonedx.NewBOM()
	bom.Metadata = &cyclonedx.Metadata{Component: new(component(cyclonedx.ComponentTypeApplication, info.Main.Path, version))}
	bom.Components = &libraries
	return cyclonedx.NewBOMEncoder(os.Stdout, cyclonedx.BOMFileFormatJSON).SetPretty(true).Encode(bom)
}

func component(kind cyclonedx.ComponentType, module, version string) cyclonedx.Component {
	namespace, name := path.Split(module)
	url := packageurl.NewPackageURL(packageurl.TypeGolang, strings.TrimSuffix(namespace, "/"), name, version, nil, "")
	return cyclonedx.Component{Type: kind, Name: module, Version: version, PackageURL: url.ToString()}
}
