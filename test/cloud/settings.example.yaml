# Settings for `make test-cloud SETTINGS=FILE`. Use a test account, and keep your copy out of Git.
# Leave a value empty, and the cases that need it are reported as not run.

# An app with the role Contributor on the subscription, and no right to assign roles.
azure.tenantID:
azure.clientID:
azure.clientSecret:
azure.subscriptionID:
azure.cloud: # public (the default), usgov or china
# Vaults are created in these groups, which must exist.
azure.location: # such as westeurope
azure.resourceGroup:
azure.otherResourceGroup:
azure.lockedResourceGroup: # with a ReadOnly lock
azure.allowPurgeProtection: # true leaves one empty, deleted vault, which Azure purges after 7 days
# More about that app.
azure.certificate: # one of its certificates and the key, as PEM, after "|"
azure.federatedToken: # from `kubectl create token --audience`, for one of its federated credentials
azure.unreachableIssuer: # of a federated credential with the subject credbroker-test, where nothing answers
azure.registry: # NAME.azurecr.io, on which it has the role AcrPull
# A second app, with no federated credential, and the role Contributor on azure.resourceGroup alone.
azure.groupClientID:
azure.groupClientSecret:

# An IAM user who may call sts:AssumeRole, sts:TagSession and sts:SetSourceIdentity. Nothing is created in AWS.
aws.region:
aws.accessKeyID:
aws.secretAccessKey:
# Each role has a maximum session duration of 2 hours.
aws.roleARN: # trusts the user for those three actions, and may call them and ecr:GetAuthorizationToken
aws.chainedRoleARN: # trusts only aws.roleARN for the three, and for sts:AssumeRole needs the external ID credbroker-test
aws.plainRoleARN: # trusts the user for sts:AssumeRole alone
aws.webRoleARN: # trusts the ServiceAccount of the next two tokens
aws.webToken: # from `kubectl create token --audience sts.amazonaws.com`
aws.twoAudienceToken: # the same, with a second --audience

# For a simulator, or a gateway.
azure.authorityHost:
azure.armEndpoint:
aws.endpoint:
aws.moto: # true if aws.endpoint is moto
caFile: # trusted as well as the system's CAs
