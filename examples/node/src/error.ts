import { type ServiceError, status } from "@grpc/grpc-js";
import { ErrorInfo, RetryInfo, Status } from "./proto.ts";

const temporaryCodes = [status.UNAVAILABLE, status.RESOURCE_EXHAUSTED, status.INTERNAL, status.DEADLINE_EXCEEDED];

/** The error of every call to the broker. */
export class BrokerError extends Error {
  /** What to match on, such as NAMESPACE_NOT_ALLOWED. It is undefined if the broker did not answer. */
  readonly reason?: string;
  /** How long the broker asked the caller to wait. */
  readonly retryAfterMs: number = 0;
  /** Whether the broker said no, so that earlier tokens must no longer be used. */
  readonly refused: boolean;

  constructor(error: ServiceError) {
    super();
    // grpc-js does not decode an error's details. They are in this trailer.
    const [trailer] = error.metadata.get("grpc-status-details-bin");
    for (const { type_url, value } of Buffer.isBuffer(trailer) ? Status.deserialize(trailer).details : []) {
      if (type_url.endsWith("/google.rpc.ErrorInfo")) {
        const info = ErrorInfo.deserialize(value);
        this.reason = info.domain === "credbroker.dev" ? info.reason : undefined;
      } else if (type_url.endsWith("/google.rpc.RetryInfo")) {
        this.retryAfterMs = toMilliseconds(RetryInfo.deserialize(value).retry_delay);
      }
    }
    this.name = "BrokerError";
    this.message = `${this.reason ?? "no answer from the broker"}: ${error.details}`;
    this.refused = !temporaryCodes.includes(error.code) && error.code !== status.CANCELLED;
  }
}

/** An adapter's own refusal of a token, with the fields that a BrokerError has for one. */
export class IdentityChangedError extends Error {
  readonly reason = "IDENTITY_CHANGED";
  readonly refused = true;

  constructor(source?: string) {
    super(`IDENTITY_CHANGED: ${source} is not the identity that this program started with: restore that, or restart`);
  }
}

/** Converts a Duration, or a Timestamp. One that is unset gives 0. */
export function toMilliseconds(time: { seconds: number; nanos: number } | null): number {
  return time ? time.seconds * 1000 + Math.floor(time.nanos / 1e6) : 0;
}
