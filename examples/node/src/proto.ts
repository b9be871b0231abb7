import { fileURLToPath } from "node:url";
import { loadPackageDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { ProtoGrpcType as BrokerTypes } from "../generated/broker.ts";
import type { ProtoGrpcType as StatusTypes } from "../generated/status.ts";

const definition = loadSync(["credbroker/v1/broker.proto", "status.proto"], {
  keepCase: true,
  longs: Number,
  enums: String,
  defaults: true,
  includeDirs: ["../../../proto", "."].map((path) => fileURLToPath(new URL(path, import.meta.url))),
});
const types = loadPackageDefinition(definition) as unknown as BrokerTypes & StatusTypes;

export const { BrokerService } = types.credbroker.v1;
export const { Status, ErrorInfo, RetryInfo } = types.details;
