// Prints workload identity's token for SCOPE.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../../examples/node/", import.meta.url));
const { WorkloadIdentityCredential } = require("@azure/identity");
console.log((await new WorkloadIdentityCredential().getToken(process.argv[2])).token);
