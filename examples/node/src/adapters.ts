import type { STSClientConfig } from "@aws-sdk/client-sts";
import type { TokenCredential } from "@azure/core-auth";
import type { Broker, GetTokenRequest, Target, Token } from "./broker.ts";
import { BrokerError, IdentityChangedError, toMilliseconds } from "./error.ts";

const minute = 60_000;

interface Cached {
  token: Token;
  refreshAt: number;
}

/** Keeps each token until its refresh_at, and longer only while the broker fails without refusing. */
class TokenCache {
  readonly #broker: Pick<Broker, "getToken">;
  // A refusal replaces the map, so that a reply that arrives after it is not cached.
  #tokens = new Map<string, Cached>();
  #identity?: Token["identity"];

  constructor(broker: Pick<Broker, "getToken">) {
    this.#broker = broker;
  }

  async get(request: GetTokenRequest, claims?: string): Promise<Cached> {
    const [tokens, key] = [this.#tokens, JSON.stringify(request)];
    if (claims) {
      tokens.delete(key); // Azure has rejected that token.
      request = { ...request, options: { azure: { ...request.options?.azure, claims } } };
    }
    const cached = tokens.get(key);
    if (cached && Date.now() < cached.refreshAt) {
      return cached;
    }
    try {
      const token = await this.#broker.getToken(request);
      this.#keepIdentity(token);
      const fresh = { token, refreshAt: toMilliseconds(token.refresh_at) };
      tokens.set(key, fresh);
      return fresh;
    } catch (error) {
      if (!(error instanceof BrokerError) || error.refused) {
        this.#tokens = new Map();
        throw error;
      }
      const fallback = this.#tokens.get(key);
      const usableUntil = fallback ? expiresAt(fallback.token) - minute : 0;
      if (!fallback || Date.now() >= usableUntil) {
        throw error;
      }
      fallback.refreshAt = Math.min(usableUntil, Date.now() + Math.max(error.retryAfterMs, 10_000));
      return fallback;
    }
  }

  /** A running program keeps to its first subscription or account, and never moves to the global credential. */
  #keepIdentity({ identity: next }: Token): void {
    const last = this.#identity ?? next;
    if (
      last?.account_id !== next?.account_id ||
      last?.subscription_id.toLowerCase() !== next?.subscription_id.toLowerCase() ||
      (last?.last_credential && !next?.last_credential)
    ) {
      throw new IdentityChangedError(next?.source);
    }
    this.#identity = next;
  }
}

/** Static keys do not expire. */
function expiresAt(token: Token): number {
  return toMilliseconds(token.expires_at) || Number.POSITIVE_INFINITY;
}

/** Returns the `credentials` option of any AWS SDK client. */
export function awsCredentials(broker: Pick<Broker, "getToken">, target: Target): STSClientConfig["credentials"] {
  const cache = new TokenCache(broker);
  return async () => {
    const { token, refreshAt } = await cache.get({ target });
    if (!token.aws) {
      throw new Error("the target is not an AWS target");
    }
    return {
      accessKeyId: token.aws.access_key_id,
      secretAccessKey: token.aws.secret_access_key,
      sessionToken: token.aws.session_token || undefined,
      accountId: token.identity?.account_id,
      // The SDK asks again 5 minutes before this time. Given refresh_at it would ask on every
      // call, and given expires_at it would notice a refusal late.
      expiration: new Date(Math.min(refreshAt + 5 * minute, expiresAt(token))),
    };
  };
}

/** Returns the credential of any Azure SDK client. */
export function azureCredential(broker: Pick<Broker, "getToken">, target: Target): TokenCredential {
  const cache = new TokenCache(broker);
  return {
    async getToken(scopes, options) {
      const azure = { scopes: [scopes].flat(), tenant_id: options?.tenantId, enable_cae: options?.enableCae };
      const { token, refreshAt } = await cache.get({ target, options: { azure } }, options?.claims);
      if (!token.azure) {
        throw new Error("the target is not an Azure target");
      }
      // The SDK ignores a failed refresh until this time, so the real expiry would hide a refusal.
      return { token: token.azure.access_token, expiresOnTimestamp: refreshAt };
    },
  };
}
