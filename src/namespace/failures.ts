import { isGrpcServiceError, NamespaceNotFoundError } from '@temporalio/client';

const [DEADLINE_EXCEEDED, NOT_FOUND, PERMISSION_DENIED, UNAVAILABLE, UNAUTHENTICATED] = [4, 5, 7, 14, 16];

/** The same failure in words that say what to do, if it is one of first contact with Temporal. */
export function explainedFailure(cause: unknown, address: string, namespace: string): unknown {
  if (!(cause instanceof Error)) return cause;
  const fault = [cause, cause.cause].find(isGrpcServiceError);
  const explained = (message: string): Error => new Error(message, { cause });
  if (cause instanceof NamespaceNotFoundError || fault?.code === NOT_FOUND) {
    return explained(
      `Temporal at ${address} has no namespace "${namespace}". Correct TEMPORAL_NAMESPACE, or run ` +
        `\`temporal operator namespace create --namespace ${namespace} --retention 90d\`.`,
    );
  }
  if (fault?.code === PERMISSION_DENIED || fault?.code === UNAUTHENTICATED) {
    return explained(
      `Temporal at ${address} refused access to namespace "${namespace}". Check TEMPORAL_NAMESPACE, and ` +
        'TEMPORAL_API_KEY or the TEMPORAL_TLS_ settings.',
    );
  }
  if (cause.name === 'TransportError' || fault?.code === UNAVAILABLE || fault?.code === DEADLINE_EXCEEDED) {
    return explained(
      `Temporal at ${address} cannot be reached. Start it (\`loopgrid-temporal dev\` runs one here), or correct ` +
        `TEMPORAL_ADDRESS and, for TLS, TEMPORAL_API_KEY or the TEMPORAL_TLS_ settings. (${(fault?.details ?? cause.message).slice(0, 300)})`,
    );
  }
  return cause;
}
