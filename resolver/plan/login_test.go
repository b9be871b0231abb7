package plan_test

import (
	"testing"

	"github.com/credbroker/credbroker/resolver/plan"
)

func TestALoginsRegionComesFromItsHost(t *testing.T) {
	for name, want := range map[plan.LoginName]string{
		{plan.Registry, "123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com"}:     "us-gov-west-1",
		{plan.Registry, "123456789012.dkr-ecr.eu-west-1.on.aws"}:                     "eu-west-1",
		{plan.Registry, "123456789012.dkr.ecr.eusc-de-east-1.amazonaws.eu"}:          "eusc-de-east-1",
		{plan.Database, "a@b@db.proxy-abc.ap-southeast-2.rds.amazonaws.com:3306"}:    "ap-southeast-2",
		{plan.Database, "app@db.abc.rds.cn-north-1.amazonaws.com.cn:5432"}:           "cn-north-1",
		{plan.Registry, "123456789012.dkr.ecr.cn-north-1.amazonaws.com"}:             "",
		{plan.Database, "app@db.abc.eu-west-1.rds.amazonaws.com"}:                    "",
		{plan.Database, "app@db.abc.eu-west-1.rds.amazonaws.com:65536"}:              "",
		{plan.Database, "app@db.abc.eu-west-1.rds.amazonaws.com.example:5432"}:       "",
		{plan.Database, "app:password@db.abc.eu-west-1.rds.amazonaws.com:5432"}:      "",
		{plan.Database, "app@db.abc.eu-west-1.rds.amazonaws.com:5432/?Action=other"}: "",
	} {
		if got, err := name.Parse(); (err == nil) != (want != "") || err == nil && got.Region != want {
			t.Errorf("%s: got the region %q and %v, want %q", name, got.Region, err, want)
		}
	}
}

func TestALoginsKeyCoversItsTargetAndItsParent(t *testing.T) {
	one, other := &plan.Azure{ClientID: "one"}, &plan.Azure{ClientID: "other"}
	login := func(service plan.Service, name string, parent plan.Credential) plan.Key {
		return (&plan.Login{Target: plan.LoginTarget{LoginName: plan.LoginName{Service: service, Name: name}}, Parent: parent}).Key()
	}
	keys := map[plan.Key]bool{
		one.Key(): true, login(plan.Cluster, "a", one): true, login(plan.Cluster, "b", one): true,
		login(plan.Registry, "a", one): true, login(plan.Cluster, "a", other): true,
	}
	if len(keys) != 5 {
		t.Errorf("five credentials have %d keys", len(keys))
	}
}
