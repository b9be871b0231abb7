// Command cloud checks what credbroker assumes about Entra, ARM, STS and logins, with the real SDKs,
// against the account that one settings file describes. Its tests run it against the simulators.
//
// Stdout is the report. It holds only this program's own sentences, HTTP statuses and error codes.
// What names the account, such as the list of what will be created, goes to stderr.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	azlog "github.com/Azure/azure-sdk-for-go/sdk/azcore/log"
)

// ARM is slow, so it comes last: the tokens in the settings may expire in an hour.
var assumptions = slices.Concat(aboutEntra, aboutSTS, aboutLogins, aboutARM)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "test-cloud:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("name one settings file, made from test/cloud/settings.example.yaml")
	}
	account, err := openAccount(os.Args[1])
	if err != nil {
		return err
	}
	os.Clearenv()          // The SDKs take credentials, endpoints and regions from it.
	azlog.SetListener(nil) // AZURE_SDK_GO_LOGGING has already been read.

	var trials []*trial
	for _, a := range assumptions {
		trials = append(trials, newTrial(a, account))
	}
	if err := confirm(account, trials); err != nil {
		return err
	}

	// No signal cancels a call: a vault whose creation was cut off could appear after the removal.
	// SIGPIPE comes when Ctrl-C has ended the program that reads this one's output.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var stopped atomic.Bool
	go func() {
		<-signals
		stopped.Store(true)
		fmt.Fprintln(os.Stderr, "Stopping after this case, and removing what was created.")
	}()
	for i, t := range trials {
		if t.result == pending && !stopped.Load() {
			fmt.Fprintf(os.Stderr, "%d/%d %s\n", i+1, len(trials), t.name)
			t.run()
		}
	}
	return report(account, trials, removeVaults(trials))
}

// confirm lists what the trials will create, and waits for a yes.
func confirm(account *account, trials []*trial) error {
	var runnable int
	var vaults string
	for _, t := range trials {
		if t.result == pending {
			runnable++
		}
		if t.vault != nil {
			vaults += "  " + t.vault.describe() + "\n"
		}
	}
	if runnable == 0 {
		return errors.New("these settings are not enough for any case: see test/cloud/settings.example.yaml")
	}
	fmt.Fprintf(os.Stderr, "%s %d of %d cases will run. Some sign in with wrong credentials, on purpose.\n", account.describe(), runnable, len(trials))
	if vaults == "" {
		fmt.Fprintln(os.Stderr, "They create only tokens and sessions.")
	} else {
		fmt.Fprintf(os.Stderr, "They create tokens and sessions, and may create these empty Key Vaults in subscription %s.\nEach is deleted and purged at the end.\n%s",
			account.settings["azure.subscriptionID"], vaults)
	}
	fmt.Fprint(os.Stderr, "Type yes to go on: ")
	reply, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if strings.TrimSpace(reply) != "yes" {
		return errors.New("not confirmed, so nothing was called")
	}
	fmt.Fprintln(os.Stderr)
	return nil
}

// removeVaults returns, for each trial, why its vault is still there. A purge can take minutes, so they run together.
func removeVaults(trials []*trial) []error {
	left := make([]error, len(trials))
	var removing sync.WaitGroup
	for i, t := range trials {
		if t.vault != nil && len(t.vault.writtenTo) > 0 {
			fmt.Fprintln(os.Stderr, "Removing", t.vault.name)
			removing.Go(func() { left[i] = t.vault.remove() })
		}
	}
	removing.Wait()
	return left
}

// report returns an error unless every case that could run has passed, and nothing is left by surprise.
func report(account *account, trials []*trial, left []error) (err error) {
	build, _ := debug.ReadBuildInfo()
	fmt.Printf("credbroker %s. %s\n\n", build.Main.Version, account.describe())
	counts := map[result]int{}
	for _, t := range trials {
		if t.result == pending {
			t.result, t.notes, err = notRun, []string{"interrupted"}, errors.New("interrupted")
		}
		counts[t.result]++
		fmt.Printf("%-8s %s", t.result, t.name)
		if len(t.notes) > 0 {
			fmt.Printf(" [%s]", strings.Join(t.notes, "; "))
		}
		fmt.Println()
	}
	fmt.Printf("\n%d passed, %d failed, %d not run.\n", counts[passed], counts[failed], counts[notRun])
	if counts[failed] > 0 {
		err = errors.New("some cases failed")
	}
	for i, why := range left {
		if why == nil {
			continue
		}
		t := trials[i]
		fmt.Printf("Left in Azure: vault %s [%s]\n", t.vault.name, t.show(why))
		if !errors.Is(why, errProtected) || !t.vault.mayBeProtected {
			err = errors.New("a vault could not be removed")
		}
	}
	return err
}
