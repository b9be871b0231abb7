// Prints the keys that the AWS SDK for JavaScript signs with: at first, and again once the proxy
// refuses and their reported expiry has passed.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { mock } from "node:test";
import { setTimeout } from "node:timers/promises";

const { STSClient } = createRequire(new URL("../../../examples/node/", import.meta.url))("@aws-sdk/client-sts");
const { credentials } = new STSClient().config;
console.log("before:", (await credentials()).accessKeyId);

const headers = { Authorization: readFileSync(process.env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE ?? "", "utf8") };
for (let i = 0; (await fetch(process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI ?? "", { headers })).status !== 403; i++) {
  assert.ok(i < 600, "the proxy never refused");
  await setTimeout(100);
}
mock.timers.enable({ apis: ["Date"], now: Date.now() + 21 * 60_000 });
console.log("after:", (await credentials()).accessKeyId);
