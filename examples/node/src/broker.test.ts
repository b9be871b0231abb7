// These tests need the variables that `credbroker dev` prints.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { bearerTokenAuthenticationPolicy, createPipelineRequest } from "@azure/core-rest-pipeline";
import { awsCredentials, azureCredential } from "./adapters.ts";
import { Broker, type GetTokenRequest, optionsFromEnvironment, serviceConfig, type Token } from "./broker.ts";

assert.match(process.env.AWS_ENDPOINT_URL_STS ?? "", /^http:\/\/127\.0\.0\.1:/);

const options = optionsFromEnvironment();
const broker = new Broker(options);
after(() => broker.close());

const azure = { namespace: "team-a", azure: { credential_from: "billing" } };
const aws = { namespace: "team-a", aws: { identity_ref: { kind: "AWSClusterRoleIdentity", name: "prod" } } };
const absent = { namespace: "team-a", azure: { credential_from: "absent" } };

/** Counts calls, and can answer them differently. */
class Relay {
  calls = 0;
  answer = (request: GetTokenRequest): Promise<Token> => broker.getToken(request);

  getToken(request: GetTokenRequest): Promise<Token> {
    this.calls++;
    return this.answer(request);
  }
}

function awsSigner(relay: Relay): () => Promise<string | undefined> {
  const sts = new STSClient({ region: "us-east-1", credentials: awsCredentials(relay, aws) });
  return async () => (await sts.config.credentials()).accessKeyId;
}

function azureSigner(relay: Relay): () => Promise<string | undefined> {
  const scopes = "https://management.azure.com/.default";
  const policy = bearerTokenAuthenticationPolicy({ credential: azureCredential(relay, azure), scopes });
  return async () => {
    const request = createPipelineRequest({ url: "https://localhost" });
    await policy.sendRequest(request, async () => ({ request, status: 200, headers: request.headers }));
    return request.headers.get("Authorization");
  };
}

test("a snake_case field reaches the broker", async () => {
  assert.equal((await broker.getToken({ target: azure })).identity?.source, "Secret/team-a/billing");
});

test("a refusal has its reason", async () => {
  await assert.rejects(broker.getToken({ target: absent }), { reason: "CREDENTIAL_NOT_FOUND", refused: true });
});

test("STS accepts the session, and ten calls ask the broker once", async () => {
  const relay = new Relay();
  const sts = new STSClient({ region: "us-east-1", credentials: awsCredentials(relay, aws) });
  for (let i = 0; i < 10; i++) {
    assert.match((await sts.send(new GetCallerIdentityCommand())).Arn ?? "", /assumed-role\/prod/);
  }
  assert.equal(relay.calls, 1);
});

for (const signer of [awsSigner, azureSigner]) {
  test(`${signer.name} keeps its token in an outage, and stops on a refusal`, async (t) => {
    // With the wrong CA, no call gets an answer.
    const unreachable = new Broker({ ...options, ca: options.cert });
    t.after(() => unreachable.close());
    const outage = await unreachable.getToken({ target: azure }).catch((error) => error);
    assert.deepEqual([outage.reason, outage.refused], [undefined, false]);
    const refusal = await broker.getToken({ target: absent }).catch((error) => error);

    const relay = new Relay();
    const sign = signer(relay);
    const first = await sign();
    assert.ok(first);
    t.mock.timers.enable({ apis: ["Date"], now: Date.now() });
    relay.answer = () => Promise.reject(outage);
    t.mock.timers.tick(301_000);
    assert.deepEqual([await sign(), relay.calls], [first, 2]);

    relay.answer = () => Promise.reject(refusal);
    t.mock.timers.tick(11_000);
    await assert.rejects(sign(), /CREDENTIAL_NOT_FOUND/);
  });
}

for (const [signer, change] of [
  [awsSigner, { account_id: "444455556666" }],
  [azureSigner, { subscription_id: "other" }],
  [azureSigner, { last_credential: "" }],
] as const) {
  test(`${signer.name} stops when its identity becomes ${JSON.stringify(change)}`, async (t) => {
    const relay = new Relay();
    const sign = signer(relay);
    await sign();
    relay.answer = async (request) => {
      const token = await broker.getToken(request);
      return { ...token, identity: token.identity && { ...token.identity, ...change } };
    };
    t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 301_000 });
    await assert.rejects(sign(), { reason: "IDENTITY_CHANGED", refused: true });
  });
}

test("a misspelt or unset field does not select the namespace's credential", async () => {
  for (const fields of [{ credentialFrom: "billing" }, { credential_from: process.env.UNSET_VARIABLE }]) {
    const target = { namespace: "team-a", azure: fields as object };
    await assert.rejects(broker.getToken({ target }), /target\.azure\.credential/);
  }
});

test("a replaced certificate is used for the next call", async (t) => {
  const dir = mkdtempSync(join(tmpdir(), "credbroker-"));
  t.after(() => rmSync(dir, { recursive: true }));
  for (const name of ["ca.crt", "ca.key"]) {
    copyFileSync(join(dirname(options.ca), name), join(dir, name));
  }
  execFileSync("credbroker", ["certs", "--dir", dir, "--client", "stranger.example"]);
  const files = { cert: join(dir, "client.crt"), key: join(dir, "client.key") };
  const own = new Broker({ ...options, ...files });
  t.after(() => own.close());
  await assert.rejects(own.getToken({ target: azure }), { reason: "CALLER_NOT_GRANTED" });

  copyFileSync(options.cert, files.cert);
  copyFileSync(options.key, files.key);
  assert.ok((await own.getToken({ target: azure })).fingerprint);
});

test("the guide's service config is the one that is tested here", () => {
  const guide = readFileSync(new URL("../../../docs/how-to/plain-grpc.md", import.meta.url), "utf8");
  assert.deepEqual(JSON.parse(guide.split("```json")[1].split("```")[0]), serviceConfig);
});
