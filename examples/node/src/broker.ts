import { readFileSync } from "node:fs";
import { credentials } from "@grpc/grpc-js";
import type { BrokerServiceClient } from "../generated/credbroker/v1/BrokerService.ts";
import type { GetTokenRequest } from "../generated/credbroker/v1/GetTokenRequest.ts";
import type { Token__Output as Token } from "../generated/credbroker/v1/Token.ts";
import { BrokerError } from "./error.ts";
import { BrokerService } from "./proto.ts";

export type { Target } from "../generated/credbroker/v1/Target.ts";
export type { GetTokenRequest, Token };

export const serviceConfig = {
  loadBalancingConfig: [{ round_robin: {} }],
  methodConfig: [
    {
      name: [{ service: "credbroker.v1.BrokerService", method: "GetToken" }],
      timeout: "15s",
      retryPolicy: {
        maxAttempts: 5,
        initialBackoff: "0.25s",
        maxBackoff: "2s",
        backoffMultiplier: 2,
        retryableStatusCodes: ["UNAVAILABLE"],
      },
    },
  ],
};

export interface BrokerOptions {
  /** HOST:PORT. The host is a name, or 127.0.0.1. */
  address: string;
  /** The paths of PEM files. */
  ca: string;
  cert: string;
  key: string;
}

/** Reads the variables that `credbroker dev` prints. */
export function optionsFromEnvironment(): BrokerOptions {
  const { CREDBROKER_BROKER: address, CREDBROKER_CA: ca, CREDBROKER_CERT: cert, CREDBROKER_KEY: key } = process.env;
  if (!address || !ca || !cert || !key) {
    throw new Error("set CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY");
  }
  return { address, ca, cert, key };
}

/** The encoder silently drops a misspelt or unset field, and the request would then ask for a broader credential. */
function checkFields(path: string, written: unknown, encoded: unknown): void {
  if (written === undefined || written === null || encoded === undefined) {
    throw new TypeError(`${path} is misspelt or has no value: correct it, or leave it out`);
  }
  if (typeof written === "object") {
    for (const [name, value] of Object.entries(written)) {
      checkFields(`${path}.${name}`, value, Object(encoded)[name]);
    }
  }
}

/** A connection to every replica of the broker. A process needs only one. */
export class Broker {
  readonly #options: BrokerOptions;
  #connection?: { client: BrokerServiceClient; files: Buffer };

  constructor(options: BrokerOptions) {
    this.#options = options;
  }

  /** Asks for a token, and rejects with a BrokerError. Do not log the token: log its fingerprint. */
  getToken(request: GetTokenRequest): Promise<Token> {
    return new Promise((resolve, reject) => {
      const { requestSerialize, requestDeserialize } = BrokerService.service.GetToken;
      checkFields("target", request.target, requestDeserialize(requestSerialize(request)).target);
      this.#client().GetToken(request, (error, reply) => {
        if (reply?.token) {
          resolve(reply.token);
        } else {
          reject(error ? new BrokerError(error) : new Error("the broker's reply holds no token"));
        }
      });
    });
  }

  close(): void {
    this.#connection?.client.close();
  }

  /** A connection keeps the certificate that it was opened with, so a renewed one needs a new connection. */
  #client(): BrokerServiceClient {
    const { address, ...paths } = this.#options;
    const [ca, key, cert] = [paths.ca, paths.key, paths.cert].map((path) => readFileSync(path));
    const files = Buffer.concat([ca, key, cert]);
    if (!this.#connection?.files.equals(files)) {
      const client = new BrokerService(`dns:///${address}`, credentials.createSsl(ca, key, cert), {
        "grpc.service_config": JSON.stringify(serviceConfig),
        "grpc.enable_http_proxy": 0, // https_proxy is usually set for the clouds, and cannot reach the broker.
        // By default gRPC is slow to find new replicas, and to reconnect after an outage.
        "grpc.dns_min_time_between_resolutions_ms": 1000,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 2000,
        "grpc.keepalive_time_ms": 12_000,
        "grpc.keepalive_timeout_ms": 5000,
        // Node refuses an IP address as the TLS server name. The certificate of `credbroker dev` also has this name.
        ...(address.startsWith("127.0.0.1:") && { "grpc.ssl_target_name_override": "localhost" }),
      });
      this.close(); // A call that this interrupts fails as temporary.
      this.#connection = { client, files };
    }
    return this.#connection.client;
  }
}
