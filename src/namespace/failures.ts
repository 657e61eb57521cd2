import { isGrpcServiceError, NamespaceNotFoundError } from '@temporalio/client';
import type { LastingKind } from '../decision/errors.ts';
import { ATTRIBUTES } from '../decision/names.ts';

export const GRPC = {
  cancelled: 1,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  resourceExhausted: 8,
  failedPrecondition: 9,
  unimplemented: 12,
  unavailable: 14,
  unauthenticated: 16,
} as const;

/** The worker's native core gives some statuses only as text, by their name or by gRPC's standard description. */
const NATIVE_STATUSES: [RegExp, number][] = [
  [/ResourceExhausted|resource has been exhausted/, GRPC.resourceExhausted],
  [/PermissionDenied|does not have permission/, GRPC.permissionDenied],
  [/Unauthenticated|valid authentication credentials/, GRPC.unauthenticated],
];

export interface GrpcStatus {
  code: number;
  details: string;
}

/** A fault that no retry mends: someone has to change a setting, or the namespace. */
export interface LastingFault {
  kind: LastingKind;
  message: string;
}

export interface Place {
  /** Unknown for a connection that the caller made. */
  address?: string;
  namespace: string;
}

export function nameTemporal({ address }: Place): string {
  return address ? `Temporal at ${address}` : 'Temporal';
}

/** What Temporal answered, if that is the cause of this error. */
export function findGrpcStatus(error: unknown): GrpcStatus | undefined {
  if (!(error instanceof Error)) return undefined;
  const status = [error, error.cause].find(isGrpcServiceError);
  if (status) return { code: status.code, details: status.details.slice(0, 300) };
  const code = NATIVE_STATUSES.find(([pattern]) => pattern.test(error.message))?.[1];
  if (code === undefined) return undefined;
  return { code, details: (/message: \\?"([^"\\]*)/.exec(error.message)?.[1] ?? error.message).slice(0, 300) };
}

/** gRPC gives the same code for a message that is too large, which no wait mends. */
export function isThrottling(status: GrpcStatus | undefined): boolean {
  return status?.code === GRPC.resourceExhausted && !/larger than max/.test(status.details);
}

export function describeMissingAttributes(names: string[], { namespace }: Place): LastingFault {
  const message =
    `Namespace "${namespace}" lacks the search attribute ${names.join(', ')}. A worker adds what is missing when it ` +
    'starts; in Temporal Cloud, add it yourself. `loopgrid-temporal doctor` gives its type.';
  return { kind: 'attribute', message };
}

export function findLastingFault(error: unknown, place: Place): LastingFault | undefined {
  const { code, details = '' } = findGrpcStatus(error) ?? {};
  const temporal = nameTemporal(place);
  const { namespace } = place;
  if (error instanceof NamespaceNotFoundError || code === GRPC.notFound) {
    const message =
      `${temporal} has no namespace "${namespace}". Correct TEMPORAL_NAMESPACE, or run ` +
      `\`temporal operator namespace create --namespace ${namespace} --retention 90d\`.`;
    return { kind: 'namespace', message };
  }
  const isBadCertificate = code === GRPC.unavailable && /certificate/i.test(details);
  if (code === GRPC.permissionDenied || code === GRPC.unauthenticated || isBadCertificate) {
    const message =
      `${temporal} refused access to namespace "${namespace}" (${details}). A key or certificate may have expired: ` +
      'check TEMPORAL_NAMESPACE, and TEMPORAL_API_KEY or the TEMPORAL_TLS_ settings.';
    return { kind: 'access', message };
  }
  if (code !== GRPC.invalidArgument && code !== GRPC.unimplemented) return undefined;
  const named = Object.values(ATTRIBUTES).filter(({ name }) => details.includes(name));
  if (named.length > 0 && /search attribute/i.test(details)) {
    return describeMissingAttributes(
      named.map(({ name }) => name),
      place,
    );
  }
  return { kind: 'request', message: `${temporal} refused the request (${details}).` };
}

/** The same failure in words that say what to do, if it is one of first contact with Temporal. */
export function explainedFailure(cause: unknown, address: string, namespace: string): unknown {
  if (!(cause instanceof Error)) return cause;
  const lasting = findLastingFault(cause, { address, namespace });
  if (lasting) return new Error(lasting.message, { cause });
  const status = findGrpcStatus(cause);
  if (cause.name === 'TransportError' || status?.code === GRPC.unavailable || status?.code === GRPC.deadlineExceeded) {
    return new Error(
      `Temporal at ${address} cannot be reached. Start it (\`loopgrid-temporal dev\` runs one here), or correct ` +
        `TEMPORAL_ADDRESS and, for TLS, TEMPORAL_API_KEY or the TEMPORAL_TLS_ settings. (${status?.details ?? cause.message.slice(0, 300)})`,
      { cause },
    );
  }
  return status && isThrottling(status)
    ? new Error(describeThrottling(status.details, { address, namespace }), { cause })
    : cause;
}

export function describeThrottling(details: string, place: Place): string {
  return `${nameTemporal(place)} is throttling requests to namespace "${place.namespace}" (${details.slice(0, 300)}).`;
}
